/* What generated code may use. Each paragraph defines one name, and is copied only where that name is needed. */

#ifdef __GNUC__
#define BZ_INLINE static inline __attribute__((always_inline))
#else
#define BZ_INLINE static inline
#endif

/* Kernels stay apart, so that only one has its registers on the stack at a time. */
#ifdef __GNUC__
#define BZ_KERNEL static __attribute__((noinline))
#else
#define BZ_KERNEL static
#endif

/* The same bytes hold elements of different types at different times. */
#ifdef __GNUC__
#define BZ_MOVE(T, to, from) { typedef T __attribute__((may_alias)) any; *(any *)(void *)(to) = *(const any *)(const void *)(from); }
#else
#define BZ_MOVE(T, to, from) memcpy(to, from, sizeof(T));
#endif

BZ_INLINE int32_t bz_load_i8(const char *p) { return *(const signed char *)p; }

BZ_INLINE int32_t bz_load_i16(const char *p) { int16_t x; BZ_MOVE(int16_t, &x, p) return x; }

BZ_INLINE int32_t bz_load_i32(const char *p) { int32_t x; BZ_MOVE(int32_t, &x, p) return x; }

BZ_INLINE int64_t bz_load_i64(const char *p) { int64_t x; BZ_MOVE(int64_t, &x, p) return x; }

BZ_INLINE float bz_load_f32(const char *p) { float x; BZ_MOVE(float, &x, p) return x; }

BZ_INLINE double bz_load_f64(const char *p) { double x; BZ_MOVE(double, &x, p) return x; }

BZ_INLINE void bz_store_i8(char *p, int32_t x) { *(signed char *)p = (signed char)x; }

BZ_INLINE void bz_store_i16(char *p, int32_t x) { int16_t y = (int16_t)x; BZ_MOVE(int16_t, p, &y) }

BZ_INLINE void bz_store_i32(char *p, int32_t x) { BZ_MOVE(int32_t, p, &x) }

BZ_INLINE void bz_store_i64(char *p, int64_t x) { BZ_MOVE(int64_t, p, &x) }

BZ_INLINE void bz_store_f32(char *p, float x) { BZ_MOVE(float, p, &x) }

BZ_INLINE void bz_store_f64(char *p, double x) { BZ_MOVE(double, p, &x) }

BZ_INLINE float bz_f32(uint32_t bits) { union { uint32_t bits; float x; } u; u.bits = bits; return u.x; }

BZ_INLINE double bz_f64(uint64_t bits) { union { uint64_t bits; double x; } u; u.bits = bits; return u.x; }

BZ_INLINE uint32_t bz_f32_bits(float x) { union { uint32_t bits; float x; } u; u.x = x; return u.bits; }

BZ_INLINE uint64_t bz_f64_bits(double x) { union { uint64_t bits; double x; } u; u.x = x; return u.bits; }

/* As functions, these draw no warning where one side is a constant. */
BZ_INLINE int bz_below32(uint32_t a, uint32_t b) { return a < b; }

BZ_INLINE int bz_below64(uint64_t a, uint64_t b) { return a < b; }

#if defined(__ARM_FEATURE_SAT) && (__GNUC__ >= 10 || !defined(__GNUC__) || defined(__clang__))
#include <arm_acle.h>
#define BZ_SATURATE(x, bits) __ssat(x, bits)
#else
#define BZ_SATURATE(x, bits) (x < -(1L << (bits - 1)) ? -(1L << (bits - 1)) : x >= 1L << (bits - 1) ? (1L << (bits - 1)) - 1 : x)
#endif

/* Where registers are few, GCC should not load all the terms of a sum before it adds the first. */
#if defined(__GNUC__) && defined(__thumb__)
#define BZ_SETTLE(total) __asm__ volatile("" : "+r"(total) : : "memory")
#else
#define BZ_SETTLE(total) (void)0
#endif

static void bz_trap(void) {
#ifdef __GNUC__
  __builtin_trap();
#else
  for (volatile int stopped = 1; stopped;) {}
#endif
}

static int32_t bz_ones(uint64_t x) {
  int32_t count = 0;
  for (; x; x &= x - 1) count++;
  return count;
}

static int32_t bz_length(uint64_t x) {
  int32_t count = 0;
  for (; x; x >>= 1) count++;
  return count;
}

/* The upper half of a product of 128 bits. */
static uint64_t bz_high(uint64_t a, uint64_t b) {
  uint64_t low = 0xFFFFFFFFu, middle = (a >> 32) * (b & low) + ((a & low) * (b & low) >> 32);
  return (a >> 32) * (b >> 32) + (middle >> 32) + (((a & low) * (b >> 32) + (middle & low)) >> 32);
}

/* newlib's expf is often off in its last bit, so a softmax would differ from the host's. This one sums the
   series of x - k ln 2 in fixed point, and rounds once. */
static float bz_expf(float x) {
#ifdef __NEWLIB__
  static const uint64_t terms[] = {
    0x23DDB1DFFu, 0x1AE64567F5u, 0x127E4FB7789u, 0xB8EF1D2AB63u, 0x680680680680u, 0x3403403403403u, 0x16C16C16C16C16u,
    0x88888888888888u, 0x2AAAAAAAAAAAAAAu, 0xAAAAAAAAAAAAAAAu, 1ull << 61, 1ull << 62, 1ull << 62};  /* 2^62 / n! */
  const int64_t ln2 = 0x58B90BFBE8E7BD;  /* Times 2^55, as is the rest. */
  if (!(fabsf(x) < 87)) return expf(x);
  int32_t k = (int32_t)(x * 1.442695f), high = (int32_t)(x * 0x1p24f);
  int64_t rest = (int64_t)high * 0x80000000 + (int32_t)((x * 0x1p24f - (float)high) * 0x1p31f) - k * ln2;
  uint64_t sum = 0;
  for (; rest < 0; k--) rest += ln2;
  for (int n = 0; n < 13; n++) sum = terms[n] + bz_high(sum, (uint64_t)rest << 9);
  return (float)((uint32_t)(sum >> 32) | ((uint32_t)sum != 0)) * 0x1p-30f * bz_f32((uint32_t)(k + 127) << 23);
#else
  (void)bz_high;
  return expf(x);
#endif
}

/* From a small float with these counts of bits in its exponent and its fraction. */
static float bz_widen(int32_t bits, int e, int m) {
  uint32_t x = (uint32_t)bits, top = (1u << e) - 1, exponent = x >> m & top, fraction = x & ((1u << m) - 1);
  uint32_t sign = (x >> (e + m) & 1) << 31, rebased = exponent == top ? 255 : exponent + 127 - top / 2;
  if (exponent || e == 8) return bz_f32(sign | rebased << 23 | fraction << (23 - m));
  return bz_f32(sign | bz_f32_bits((float)fraction * bz_f32((128 - top / 2 - (uint32_t)m) << 23)));
}

/* To the nearest such float, with ties to even. */
static int32_t bz_narrow(double x, int e, int m) {
  uint64_t bits = bz_f64_bits(x), one = 1, fraction = bits & ((one << 52) - 1);
  int top = (1 << e) - 1, wide = (int)(bits >> 52 & 2047), exponent = wide - 1023 + top / 2;
  int32_t sign = bits >> 63 ? -((int32_t)1 << (e + m)) : 0, infinity = (int32_t)top << m;
  int dropped = 52 - m + (exponent < 1 ? 1 - exponent : 0);
  if (wide == 2047 && fraction) return sign | infinity | (int32_t)1 << (m - 1) | (int32_t)(fraction >> (52 - m));
  if (exponent >= top) return sign | infinity;
  if (dropped > 54) return sign;
  fraction |= one << 52;
  fraction += (one << (dropped - 1)) - 1 + (fraction >> dropped & 1);
  return sign | (((int32_t)(exponent < 1 ? 0 : exponent - 1) << m) + (int32_t)(fraction >> dropped));
}

/* Four inputs of a dot product: in halves of words where the processor multiplies two of those at once. */
#if defined(__ARM_FEATURE_SIMD32) && !defined(__ARM_BIG_ENDIAN) && (__GNUC__ >= 10 || !defined(__GNUC__) || defined(__clang__))
#include <arm_acle.h>
#define BZ_SIMD32
typedef struct { int32_t even, odd; } bz_quad;
#else
typedef struct { int32_t a, b, c, d; } bz_quad;
#endif

BZ_INLINE bz_quad bz_inputs(const char *p, int is_signed) {
  bz_quad x;
#ifdef BZ_SIMD32
  uint32_t word;
#ifdef __GNUC__
  __builtin_memcpy(&word, p, 4);
#else
  memcpy(&word, p, 4);
#endif
  x.even = is_signed ? __sxtb16((int32_t)word) : (int32_t)(word & 0xFF00FFu);
  x.odd = is_signed ? __sxtb16((int32_t)(word >> 8)) : (int32_t)(word >> 8 & 0xFF00FFu);
#else
  int32_t bits = is_signed ? -1 : 255;
  x.a = bz_load_i8(p) & bits, x.b = bz_load_i8(p + 1) & bits, x.c = bz_load_i8(p + 2) & bits, x.d = bz_load_i8(p + 3) & bits;
#endif
  return x;
}

/* Each half of a word of weights serves two outputs. Its low byte is the first one's weight, and `both` sums what the
   bits of `mask` give: 256 times the second one's weight, plus the first one's if the mask keeps that. */
BZ_INLINE void bz_product(uint32_t *low, uint32_t *both, int32_t x, uint32_t half, uint32_t mask) {
  *low += (uint32_t)(x * (int8_t)half);
  *both += (uint32_t)(x * (int16_t)(half & mask));
}

BZ_INLINE void bz_products(uint32_t *low, uint32_t *both, bz_quad x, uint32_t even, uint32_t odd, uint32_t mask) {
#ifdef BZ_SIMD32
  *both = (uint32_t)__smlad(x.even, (int32_t)(even & mask), (int32_t)*both);
  *low = (uint32_t)__smlad(x.even, __sxtb16((int32_t)even), (int32_t)*low);
  *both = (uint32_t)__smlad(x.odd, (int32_t)(odd & mask), (int32_t)*both);
  *low = (uint32_t)__smlad(x.odd, __sxtb16((int32_t)odd), (int32_t)*low);
#else
  bz_product(low, both, x.a, even, mask), bz_product(low, both, x.b, odd, mask);
  bz_product(low, both, x.c, even >> 16, mask), bz_product(low, both, x.d, odd >> 16, mask);
#endif
}
