// Continues a prompt with distilgpt2's likeliest tokens. build.py writes step.h, step.c and the file of weights.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "step.h"

enum { LAYERS = 6, CAPACITY = STEP_ARG3_DIM2, VOCABULARY = STEP_OUT0_ELEMENTS };

static _Alignas(STEP_WORKSPACE_ALIGNMENT) char workspace[STEP_WORKSPACE_SIZE];
static float keys[LAYERS][STEP_ARG3_ELEMENTS], values[LAYERS][STEP_ARG4_ELEMENTS], logits[VOCABULARY];

// There is no heap: these replace libc's, so any allocation in the process ends it.
void *malloc(size_t size) { abort(); }
void *calloc(size_t count, size_t size) { abort(); }
void *realloc(void *old, size_t size) { abort(); }
void *aligned_alloc(size_t alignment, size_t size) { abort(); }

static _Noreturn void fail(const char *message) {
  fprintf(stderr, "generate: %s\n", message);
  exit(1);
}

static int64_t number(const char *text, int64_t most) {
  char *end;
  long long value = strtoll(text, &end, 10);
  if (end == text || *end || value < 0 || value > most) fail("a token or the count is no number in range");
  return value;
}

static const float *map_weights(const char *path) {
  off_t size = sizeof(float) * STEP_ARG0_ELEMENTS;
  int file = open(path, O_RDONLY);
  if (file < 0 || lseek(file, 0, SEEK_END) != size) fail("the file of weights is missing or of the wrong size");
  const float *weights = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (weights == MAP_FAILED) fail("cannot map the weights");
  close(file);
  return weights;
}

static int64_t next_token(const float *weights, int64_t token, int64_t position) {
  if (step_run(weights, &token, &position, keys[0], values[0], keys[1], values[1], keys[2], values[2], keys[3],
               values[3], keys[4], values[4], keys[5], values[5], logits, workspace) != 0)
    fail("the workspace is misaligned");
  int64_t best = 0;
  for (int64_t i = 1; i < VOCABULARY; i++)
    if (logits[i] > logits[best]) best = i;
  return best;
}

int main(int argc, char **argv) {
  setvbuf(stdout, NULL, _IONBF, 0);  // Its buffer would come from malloc.
  if (argc < 4) fail("usage: generate WEIGHTS COUNT TOKEN...");
  const float *weights = map_weights(argv[1]);
  int64_t count = number(argv[2], CAPACITY), position = 0, token = 0;
  if (argc - 3 + count > CAPACITY) fail("the prompt and the new tokens do not fit the cache");

  for (int i = 3; i < argc; i++) token = next_token(weights, number(argv[i], VOCABULARY - 1), position++);
  for (int64_t i = 0; i < count; i++) {
    if (i > 0) token = next_token(weights, token, position++);
    printf("%lld\n", (long long)token);
  }
}
