/* From the trees' float sums to double answers. */
#include "rank.h"

/* e^x to about 1e-14, with x held within 700 of zero. Unlike the C library's it vectorises. */
INLINE double bounded_exp_double(double x) {
    const double rounder = 0x1.8p52;
    x = x > -700.0 ? x : -700.0;
    x = x < 700.0 ? x : 700.0;
    double shifted = x * 1.4426950408889634 + rounder, twos = shifted - rounder;
    double r = x - twos * 0x1.62e42fee00000p-1 - twos * 0x1.a39ef35793c76p-33;
    double q = r * r, even = 1.0 / 3628800, odd = 1.0 / 39916800;
    even = 1 + q * (1.0 / 2 + q * (1.0 / 24 + q * (1.0 / 720 + q * (1.0 / 40320 + q * even))));
    odd = 1 + q * (1.0 / 6 + q * (1.0 / 120 + q * (1.0 / 5040 + q * (1.0 / 362880 + q * odd))));
    double power = even + r * odd;
    uint64_t bits, exponent;
    memcpy(&bits, &power, sizeof bits);
    memcpy(&exponent, &shifted, sizeof exponent);
    bits += exponent << 52;
    memcpy(&power, &bits, sizeof power);
    return power;
}

INLINE void apply_logistic(double *scores, int64_t count) {
    for (int64_t at = 0; at < count; at++) {
        double tail = bounded_exp_double(-fabs(scores[at]));
        scores[at] = (scores[at] > 0.0 ? 1.0 : tail) / (1.0 + tail);
    }
}

INLINE void apply_softmax(double *scores, int32_t count) {
    double top = scores[0], total = 0.0;
    for (int32_t at = 1; at < count; at++) {
        top = scores[at] > top ? scores[at] : top;
    }
    for (int32_t at = 0; at < count; at++) {
        scores[at] = bounded_exp_double(scores[at] - top);
    }
    for (int32_t at = 0; at < count; at++) {
        total += scores[at];
    }
    for (int32_t at = 0; at < count; at++) {
        scores[at] /= total;
    }
}

INLINE void apply_sort(double *scores, int32_t count) {
    for (int32_t next = 1; next < count; next++) {
        for (int32_t at = next; at > 0 && scores[at - 1] > scores[at]; at--) {
            double larger = scores[at - 1];
            scores[at - 1] = scores[at];
            scores[at] = larger;
        }
    }
}

INLINE void apply_link(ml_link_kind kind, double *scores, int64_t count) {
    if (kind == ML_LINK_LOGISTIC) {
        apply_logistic(scores, count);
    } else if (kind == ML_LINK_SOFTMAX) {
        apply_softmax(scores, (int32_t)count);
    } else if (kind == ML_LINK_SORT) {
        apply_sort(scores, (int32_t)count);
    } else {
        for (int64_t at = 0; at < count; at++) {
            scores[at] = bounded_exp_double(scores[at]);
        }
    }
}

static void finish_scores(const ml_output_map *map, int64_t rows, double *scores) {
    int64_t outputs = map->outputs, first = 0;
    for (const ml_link *link = map->links; link < map->links + map->link_count; link++) {
        bool is_flat =
            map->link_count == 1 && (link->kind == ML_LINK_LOGISTIC || link->kind == ML_LINK_EXP);
        for (int64_t row = 0; link->kind != ML_LINK_IDENTITY && row < (is_flat ? 1 : rows); row++) {
            apply_link(link->kind, scores + row * outputs + first,
                       is_flat ? rows * outputs : link->outputs);
        }
        first += link->outputs;
    }
    for (int64_t row = 0; map->bounds && row < rows; row++, scores += outputs) {
        for (int64_t at = 0; at < outputs; at++) {
            scores[at] = ML_MAX(map->bounds[at], ML_MIN(scores[at], map->bounds[outputs + at]));
        }
    }
}

/* `outputs` is NULL for all in order, and then `before` may be the offsets. */
INLINE void add_row(const ml_part *part, const int32_t *outputs, const float *restrict sums,
                    const double *before, double *scores) {
    int64_t count = part->output_count;
    for (int32_t column = 0; column < (part->mixes ? part->width : 1); column++, before = scores) {
        const double *scale = part->scale + column * count;
        for (int64_t at = 0; at < count; at++) {
            int64_t output = outputs ? outputs[at] : at;
            scores[output] = before[output] + scale[at] * sums[part->mixes ? column : at];
        }
    }
}

static void add_scores(const ml_forest *forest, const ml_compiled_part *part, const float *sums,
                       int32_t rows, double *scores) {
    const ml_part given = part->given;
    const double *offset = forest->map.offset;
    int64_t outputs = forest->map.outputs;
    bool is_first = part == forest->parts && !forest->map.linear.terms;
    for (int32_t row = 0; row < rows; row++, sums += part->stride, scores += outputs) {
        if (part->is_whole) {
            add_row(&given, NULL, sums, is_first ? offset : scores, scores);
            continue;
        }
        if (is_first) {
            memcpy(scores, offset, outputs * sizeof *scores);
        }
        add_row(&given, given.outputs, sums, scores, scores);
    }
}

static void start_linear(const ml_output_map *map, const ml_matrix *matrix, int64_t first_row,
                         int32_t rows, double *restrict scores) {
    int64_t outputs = map->outputs;
    if (!map->linear.terms) {
        return;
    }
    memset(scores, 0, rows * outputs * sizeof *scores);
    for (int64_t term = 0; term < map->linear.terms; term++) {
        double values[ML_BLOCK_ROWS];
        const double *restrict weights = map->linear.weights + term * outputs;
        load_column(&(ml_column){.input = map->linear.inputs[term]}, matrix, first_row, rows,
                    values);
        for (int32_t row = 0; row < rows; row++) {
            values[row] = ml_linear_input(&map->linear, term, values[row]);
        }
        for (int32_t row = 0; outputs == 1 && row < rows; row++) {
            scores[row] += values[row] * weights[0];
        }
        for (int64_t row = 0; outputs > 1 && row < rows; row++) {
            for (int64_t at = 0; at < outputs; at++) {
                scores[row * outputs + at] += values[row] * weights[at];
            }
        }
    }
    for (int32_t row = 0; row < rows; row++, scores += outputs) {
        for (int64_t at = 0; at < outputs; at++) {
            scores[at] = map->offset[at] + ml_linear_sum(&map->linear, outputs, at, scores[at]);
        }
    }
}
