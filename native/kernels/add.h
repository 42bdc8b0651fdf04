/* Adding leaf vectors to rows' sums, in tree order. */
#ifndef ML_KERNELS_ADD_H
#define ML_KERNELS_ADD_H

#include "simd.h"

enum { TREE_GROUP = 8, SPARSE_TREE_GROUP = 32, HELD_VECTORS = 8 };

/* Where the leaves of some rows in some trees start in `values`. */
typedef struct {
    const float *values;
    const uint32_t *starts;
    int32_t trees, tree_stride;
} leaf_list;

/* Keeps `parts` vectors of each of `rows` rows in registers across the trees. */
#define DEFINE_ADD(name, vector)                                                                   \
    INLINE void name(leaf_list list, int32_t rows, int32_t parts, int64_t stride, float *sums) {   \
        vector held[HELD_VECTORS];                                                                 \
        UNROLL for (int32_t at = 0; at < rows * parts; at++) {                                     \
            held[at] = ((vector *)(sums + at / parts * stride))[at % parts];                       \
        }                                                                                          \
        for (int32_t tree = 0; tree < list.trees; tree++, list.starts += list.tree_stride) {       \
            UNROLL for (int32_t at = 0; at < rows * parts; at++) {                                 \
                held[at] += ((const vector *)(list.values + list.starts[at / parts]))[at % parts]; \
            }                                                                                      \
        }                                                                                          \
        UNROLL for (int32_t at = 0; at < rows * parts; at++) {                                     \
            ((vector *)(sums + at / parts * stride))[at % parts] = held[at];                       \
        }                                                                                          \
    }                                                                                              \
    INLINE void name##_rows(leaf_list list, int32_t rows, int32_t parts, int64_t stride,           \
                            int32_t column, float *sums) {                                         \
        int32_t together = HELD_VECTORS / parts;                                                   \
        list.values += column;                                                                     \
        sums += column;                                                                            \
        for (; rows >= together;                                                                   \
             rows -= together, list.starts += together, sums += together * stride) {               \
            name(list, together, parts, stride, sums);                                             \
        }                                                                                          \
        for (; rows > 0; rows--, list.starts++, sums += stride) {                                  \
            name(list, 1, parts, stride, sums);                                                    \
        }                                                                                          \
    }

DEFINE_ADD(add_x1, float)
DEFINE_ADD(add_x2, f32x2)
DEFINE_ADD(add_x4, f32x4)
DEFINE_ADD(add_mid, f32_mid)
DEFINE_ADD(add_wide, f32_wide)

INLINE void add_listed(leaf_list list, int32_t rows, int32_t stride, float *sums) {
    if (stride == 1) {
        add_x1_rows(list, rows, 1, 1, 0, sums);
    } else if (stride == 2) {
        add_x2_rows(list, rows, 1, 2, 0, sums);
    } else if (stride == 4) {
        add_x4_rows(list, rows, 1, 4, 0, sums);
    } else {
        /* Long leaves are read from end to end, a row at a time. */
        int32_t column = stride - stride % (HELD_VECTORS * WIDE);
        leaf_list own = list;
        for (int64_t row = 0; column > 0 && row < rows; row++, own.starts++) {
            for (int32_t at = 0; at < column; at += HELD_VECTORS * WIDE) {
                add_wide_rows(own, 1, HELD_VECTORS, stride, at, sums + row * stride);
            }
        }
        UNROLL for (int32_t parts = HELD_VECTORS / 2; parts > 0; parts /= 2) {
            if (column + parts * WIDE <= stride) {
                add_wide_rows(list, rows, parts, stride, column, sums);
                column += parts * WIDE;
            }
        }
        if (WIDE > MID && column < stride) {
            add_mid_rows(list, rows, 1, stride, column, sums);
        }
    }
}

INLINE void add_part(const ml_compiled_part *part, leaf_list list, int32_t rows, float *sums) {
    const int32_t *leaf_start = part->given.leaf_start;
    if (!leaf_start) {
        add_listed(list, rows, part->stride, sums);
        return;
    }
    const uint16_t *columns = part->given.value_column;
    for (int32_t row = 0; row < rows; row++, sums += part->stride) {
        for (int32_t tree = 0; tree < list.trees; tree++) {
            uint32_t leaf = list.starts[tree * list.tree_stride + row];
            _Pragma("GCC unroll 4") for (int64_t at = leaf_start[leaf], end = leaf_start[leaf + 1];
                                         at < end; at++) {
                sums[columns[at]] += list.values[at];
            }
        }
    }
}

static void add_leaves(const float *values, const uint32_t *starts, int32_t rows, int32_t stride,
                       float *sums) {
    add_listed((leaf_list){values, starts, 1, 0}, rows, stride, sums);
}

#if MID_BYTES == 32
/* For one output: looks up 32 rows' leaves a byte at a time, with four shuffles per table. */
INLINE void add_from_tables(const ml_leaf_table *tables, int32_t count, const uint8_t *labels,
                            int32_t rows, float *sums) {
    for (int32_t row = 0; row < rows; row += 32) {
        /* Unpacking stays within each half, so rows are dealt to the halves in fours. */
        __m256i places = _mm256_permutevar8x32_epi32(AT(const __m256i_u, labels + row),
                                                     _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
        __m256i bytes[4] = {{0}};
        for (const ml_leaf_table *table = tables; table < tables + count; table++) {
            /* A place outside this table gets its top bit set, which shuffles to zero. */
            __m256i picks = _mm256_adds_epu8(places, _mm256_set1_epi8(128 - ML_TABLE_LEAVES));
            UNROLL for (int32_t byte = 0; byte < 4; byte++) {
                __m256i entries =
                    _mm256_broadcastsi128_si256(AT(const __m128i_u, table->bytes[byte]));
                bytes[byte] |= _mm256_shuffle_epi8(entries, picks);
            }
            places = _mm256_sub_epi8(places, _mm256_set1_epi8(ML_TABLE_LEAVES));
        }
        __m256i low[2] = {_mm256_unpacklo_epi8(bytes[0], bytes[1]),
                          _mm256_unpackhi_epi8(bytes[0], bytes[1])};
        __m256i high[2] = {_mm256_unpacklo_epi8(bytes[2], bytes[3]),
                           _mm256_unpackhi_epi8(bytes[2], bytes[3])};
        UNROLL for (int32_t half = 0; half < 2; half++) {
            float *own = sums + row + 16 * half;
            AT(f32_mid, own) += (f32_mid)_mm256_unpacklo_epi16(low[half], high[half]);
            AT(f32_mid, own + 8) += (f32_mid)_mm256_unpackhi_epi16(low[half], high[half]);
        }
    }
}
#endif

#endif
