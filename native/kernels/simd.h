/* Vector types, and the few operations that vector extensions do not spell well.
 *
 * Kernels are specialised by calling an INLINE function with constant sizes. */
#ifndef ML_KERNELS_SIMD_H
#define ML_KERNELS_SIMD_H

#include "table.h"

#ifdef __aarch64__
#include <arm_neon.h>
#endif

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "lanes are packed little-endian");

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

/* They may point at any element of an ordinary array. */
#define VECTOR(name, type, bytes)                                                                  \
    typedef type name __attribute__((vector_size(bytes), aligned(sizeof(type)), may_alias))

#if VECTOR_BYTES == 64 && !defined(ML_EMULATE_AVX512)
#define HAS_AVX512 1
#else
#define HAS_AVX512 0
#endif

/* "Wide" fills a register. "Mid" holds at most the features of one tile. */
#define MID_BYTES (VECTOR_BYTES > 32 ? 32 : VECTOR_BYTES)
enum { WIDE = VECTOR_BYTES / 4, MID = MID_BYTES / 4 };

VECTOR(f32x2, float, 8);
VECTOR(f32x4, float, 16);
VECTOR(i32x4, int32_t, 16);
VECTOR(f32_mid, float, MID_BYTES);
VECTOR(i32_mid, int32_t, MID_BYTES);
VECTOR(f64_mid, double, MID_BYTES);
VECTOR(u64_mid, uint64_t, MID_BYTES);
VECTOR(f32_wide, float, VECTOR_BYTES);
VECTOR(i32_wide, int32_t, VECTOR_BYTES);
VECTOR(u32_wide, uint32_t, VECTOR_BYTES);
VECTOR(i8_wide, int8_t, VECTOR_BYTES);
typedef uint64_t u64_any __attribute__((aligned(1), may_alias));

/* Runs `call` with `name` as a constant: the lanes of one plane of a sketch that wide. */
#define WITH_WIDTH(name, lanes, call)                                                              \
    do {                                                                                           \
        if ((lanes) == 2) {                                                                        \
            const int32_t name = 2;                                                                \
            call;                                                                                  \
        } else if ((lanes) == 4) {                                                                 \
            const int32_t name = 4;                                                                \
            call;                                                                                  \
        } else {                                                                                   \
            const int32_t name = ML_PLANE;                                                         \
            call;                                                                                  \
        }                                                                                          \
    } while (0)

#define AT(type, pointer) (*(type *)(pointer))

#ifdef __clang__
#define SHUFFLE(type, first, second, ...) __builtin_shufflevector(first, second, __VA_ARGS__)
#else
#define SHUFFLE(type, first, second, ...) __builtin_shuffle(first, second, (type){__VA_ARGS__})
#endif

INLINE i32_mid select_ints(i32_mid mask, i32_mid yes, i32_mid no) {
    return (mask & yes) | (~mask & no);
}

INLINE bool is_any_set(i32_mid mask) {
#if MID_BYTES == 32
    return _mm256_movemask_epi8((__m256i)mask) != 0;
#else
    return (((u64_mid)mask)[0] | ((u64_mid)mask)[1]) != 0;
#endif
}

INLINE i8_wide select_bytes(i8_wide mask, i8_wide yes, i8_wide no) {
#if VECTOR_BYTES == 32
    return (i8_wide)_mm256_blendv_epi8((__m256i)no, (__m256i)yes, (__m256i)mask);
#else
    return (mask & yes) | (~mask & no);
#endif
}

/* Looks each byte's low four bits up in a table of 16. A negative byte gives zero. */
INLINE i8_wide look_up(const uint8_t *table, i8_wide places) {
#if HAS_AVX512
    return (i8_wide)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(AT(const __m128i_u, table)),
                                        (__m512i)places);
#elif VECTOR_BYTES == 32
    return (i8_wide)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(AT(const __m128i_u, table)),
                                        (__m256i)places);
#elif defined(__aarch64__)
    return (i8_wide)vqtbl1q_u8(vld1q_u8(table), (uint8x16_t)(places & (int8_t)0x8f));
#else
    i8_wide found;
    for (int32_t at = 0; at < VECTOR_BYTES; at++) {
        found[at] = (int8_t)table[places[at] & 15];
    }
    return found & (places >= 0);
#endif
}

INLINE f32_mid to_floats(i32_mid ints) {
    return __builtin_convertvector(ints, f32_mid);
}

INLINE f32_mid magnitudes_of(f32_mid values) {
    return (f32_mid)((i32_mid)values & INT32_MAX);
}

/* Halves round away from zero. */
INLINE i32_mid round_to_ints(f32_mid values) {
    f32_mid halves = (f32_mid)(((i32_mid)values & INT32_MIN) | (i32_mid)((f32_mid){0} + 0.5f));
    return __builtin_convertvector(values + halves, i32_mid);
}

/* The first MID / 2 floats at `cells`. */
INLINE f64_mid load_as_doubles(const float *cells) {
#if MID_BYTES == 32
    return _mm256_cvtps_pd(_mm_loadu_ps(cells));
#else
    return (f64_mid){cells[0], cells[1]};
#endif
}

/* Reads four ints from each of MID arrays; out[j] gets the j-th of each. */
INLINE void load_transposed(const int32_t *const *arrays, int64_t at, i32_mid *out) {
    i32_mid in[4];
    UNROLL for (int row = 0; row < 4; row++) {
#if MID_BYTES == 32
        in[row] = (i32_mid)_mm256_inserti128_si256(
            _mm256_castsi128_si256(_mm_loadu_si128((const __m128i *)(arrays[row] + at))),
            _mm_loadu_si128((const __m128i *)(arrays[row + 4] + at)), 1);
#else
        in[row] = AT(const i32x4, arrays[row] + at);
#endif
    }
#if MID_BYTES == 32
#define MERGE(x, y, at)                                                                            \
    SHUFFLE(i32_mid, x, y, at, at + 8, at + 1, at + 9, at + 4, at + 12, at + 5, at + 13)
#define JOIN(x, y, at)                                                                             \
    SHUFFLE(i32_mid, x, y, at, at + 1, at + 8, at + 9, at + 4, at + 5, at + 12, at + 13)
#else
#define MERGE(x, y, at) SHUFFLE(i32_mid, x, y, at, at + 4, at + 1, at + 5)
#define JOIN(x, y, at) SHUFFLE(i32_mid, x, y, at, at + 1, at + 4, at + 5)
#endif
    i32_mid low01 = MERGE(in[0], in[1], 0), high01 = MERGE(in[0], in[1], 2);
    i32_mid low23 = MERGE(in[2], in[3], 0), high23 = MERGE(in[2], in[3], 2);
    out[0] = JOIN(low01, low23, 0);
    out[1] = JOIN(low01, low23, 2);
    out[2] = JOIN(high01, high23, 0);
    out[3] = JOIN(high01, high23, 2);
}

#endif
