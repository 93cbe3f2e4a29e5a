/* Starts qemu's MPS2 board with a Cortex-M4, and measures one call of `work`. The host reads what it prints. */
#include <stddef.h>
#include <stdint.h>

struct region { const unsigned char *start; size_t size; };
extern const struct region results[]; /* Up to one without a start. */
extern uint32_t free_start[], free_end[];
int work(void);

enum { PRINT = 0x04, EXIT = 0x18, APPLICATION_EXIT = 0x20026, UNTOUCHED = 0x7E57AB1E };
static volatile struct { uint32_t enabled, count, reload; } *const timer = (void *)0x40000000;

static void semihost(uintptr_t request, uintptr_t argument) {
  __asm__ volatile("mov r0, %0; mov r1, %1; bkpt 0xab" : : "r"(request), "r"(argument) : "r0", "r1", "memory");
}

static void print_line(const void *start, size_t size) {
  for (const unsigned char *byte = start; size--; byte++) {
    char digits[] = {"0123456789abcdef"[*byte >> 4], "0123456789abcdef"[*byte & 15], 0};
    semihost(PRINT, (uintptr_t)digits);
  }
  semihost(PRINT, (uintptr_t) "\n");
}

static void on_fault(void) { semihost(EXIT, 0); }

static void on_reset(void) {
  *(volatile uint32_t *)0xE000ED88 = 15u << 20; /* Full access to the floating-point unit. */
  volatile uint32_t *top, *lowest = free_start;
  __asm__ volatile("mov %0, sp" : "=r"(top));
  for (volatile uint32_t *word = free_start; word != top; word++) *word = UNTOUCHED;
  timer->reload = timer->count = UINT32_MAX;
  timer->enabled = 1;
  uint32_t status = work(), ticks = UINT32_MAX - timer->count;
  while (lowest != top && *lowest == UNTOUCHED) lowest++;
  uint32_t figures[] = {status, ticks, (top - lowest) * sizeof *top};
  print_line(figures, sizeof figures);
  for (const struct region *one = results; one->start; one++) print_line(one->start, one->size);
  semihost(EXIT, APPLICATION_EXIT);
}

__attribute__((section(".vectors"), used)) static void *const vectors[] = {free_end, on_reset, on_fault, on_fault};
