/* Loops over the rows of one node in one shard. */
#include "simd.h"

INLINE int32_t part_rows(const ml_split *split, bool is_set, const uint8_t *column, uint16_t *order,
                         int32_t count, uint16_t *restrict spare) {
    /* Subtracting one wraps bin 0 to the top, which sends missing values right. */
    uint8_t shift = !split->missing_left, end = (uint8_t)(split->bin - shift);
    size_t right = 0;
    _Pragma("GCC unroll 4") for (size_t at = 0; at < (size_t)count; at++) {
        uint16_t row = order[at];
        order[at - right] = spare[right] = row;
        right += is_set ? !ml_set_has(&split->left_bins, column[row])
                        : (uint8_t)(column[row] - shift) > end;
    }
    memcpy(order + count - right, spare, right * sizeof *spare);
    return count - (int32_t)right;
}

static int32_t partition(const ml_split *split, const uint8_t *column, uint16_t *order,
                         int32_t count, uint16_t *spare) {
    return split->is_set ? part_rows(split, true, column, order, count, spare)
                         : part_rows(split, false, column, order, count, spare);
}

/* Adding this to a double rounds it to an integer, which is then the low bits of the sum. */
static const double ROUNDER = 0x1.8p52;

INLINE uint64_t bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

INLINE void sum_column(const float *cells, int64_t stride, const ml_leaf_rows *rows,
                       bool has_hessian, int64_t *gradient, int64_t *hessian) {
    uint64_t gradients = 0, hessians = 0, excess = rows->count * bits_of(ROUNDER);
    for (int32_t at = 0; at < rows->count; at++) {
        double weight = rows->weights ? rows->weights[rows->order[at]] : 1.0;
        double cell = cells[rows->order[at] * stride];
        gradients += bits_of(cell * (weight * rows->gradient_scale) + ROUNDER);
        hessians +=
            bits_of(fabs(cell) * (1.0 - fabs(cell)) * (weight * rows->hessian_scale) + ROUNDER);
    }
    *gradient += (int64_t)(gradients - excess);
    if (has_hessian) {
        *hessian += (int64_t)(hessians - excess);
    }
}

/* The same for `columns` adjacent columns, at most 16, over the rows from `first` to `end`. */
INLINE void sum_columns(const float *cells, int64_t stride, int32_t columns,
                        const ml_leaf_rows *rows, int32_t first, int32_t end, bool has_hessian,
                        int64_t *gradient, int64_t *hessian) {
    enum { PER_VECTOR = MID / 2, PREFETCH = 12 };
    u64_mid gradients[16 / PER_VECTOR] = {{0}}, hessians[16 / PER_VECTOR] = {{0}};
    for (int32_t at = first; at < end; at++) {
        __builtin_prefetch(cells + rows->order[ML_MIN(at + PREFETCH, rows->count - 1)] * stride);
        double weight = rows->weights ? rows->weights[rows->order[at]] : 1.0;
        const float *row = cells + rows->order[at] * stride;
        UNROLL for (int32_t part = 0; part < columns / PER_VECTOR; part++) {
            f64_mid cell = load_as_doubles(row + part * PER_VECTOR);
            gradients[part] += (u64_mid)(cell * (weight * rows->gradient_scale) + ROUNDER);
            if (has_hessian) {
                f64_mid size = (f64_mid)((u64_mid)cell & INT64_MAX);
                hessians[part] +=
                    (u64_mid)(size * (1.0 - size) * (weight * rows->hessian_scale) + ROUNDER);
            }
        }
    }
    uint64_t excess = (end - first) * bits_of(ROUNDER);
    UNROLL for (int32_t part = 0; part < columns / PER_VECTOR; part++) {
        AT(u64_mid, gradient + part * PER_VECTOR) += gradients[part] - excess;
        if (has_hessian) {
            AT(u64_mid, hessian + part * PER_VECTOR) += hessians[part] - excess;
        }
    }
}

INLINE void sum_head(const float *cells, int32_t stride, const ml_leaf_rows *rows, bool has_hessian,
                     int64_t *gradients, int64_t *hessians) {
    if (stride < 4) {
        for (int32_t at = 0; at < stride; at++) {
            sum_column(cells + at, stride, rows, has_hessian, gradients + at, hessians + at);
        }
    } else if (stride == 4) {
        sum_columns(cells, 4, 4, rows, 0, rows->count, has_hessian, gradients, hessians);
    } else {
        /* Wide rows go a few at a time, so that each is read as a stream. */
        int32_t together = stride <= 16 ? rows->count : 8;
        for (int32_t first = 0; first < rows->count; first += together) {
            int32_t end = ML_MIN(first + together, rows->count), at = 0;
            for (; at + 16 <= stride; at += 16) {
                sum_columns(cells + at, stride, 16, rows, first, end, has_hessian, gradients + at,
                            hessians + at);
            }
            if (at < stride) {
                sum_columns(cells + at, stride, 8, rows, first, end, has_hessian, gradients + at,
                            hessians + at);
            }
        }
    }
}

static void sum_leaf(const ml_loss_head *head, const ml_leaf_rows *given, int64_t *gradients,
                     int64_t *hessians) {
    ml_leaf_rows rows = *given;
    int64_t first = rows.first_row * head->stride;
    if (head->hessian == ML_HESSIAN_BERNOULLI) {
        sum_head(head->gradients + first, head->stride, &rows, true, gradients, hessians);
        return;
    }
    /* Stored Hessians are summed as if they were gradients. */
    for (int32_t pass = 0; pass <= (head->hessians != NULL); pass++) {
        rows.gradient_scale = pass ? given->hessian_scale : given->gradient_scale;
        sum_head((pass ? head->hessians : head->gradients) + first, head->stride, &rows, false,
                 pass ? hessians : gradients, hessians);
    }
}
