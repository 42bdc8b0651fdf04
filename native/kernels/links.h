/* From the trees' float sums to double answers. */
#include "simd.h"

/* e^x for x <= 0, to about 1e-14. Unlike the C library's it vectorises. */
INLINE double exp_negative_double(double x) {
    const double rounder = 0x1.8p52;
    x = x > -700.0 ? x : -700.0;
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
        double tail = exp_negative_double(-fabs(scores[at]));
        scores[at] = (scores[at] > 0.0 ? 1.0 : tail) / (1.0 + tail);
    }
}

INLINE void apply_softmax(double *scores, int32_t count) {
    double top = scores[0], total = 0.0;
    for (int32_t at = 1; at < count; at++) {
        top = scores[at] > top ? scores[at] : top;
    }
    for (int32_t at = 0; at < count; at++) {
        scores[at] = exp_negative_double(scores[at] - top);
    }
    for (int32_t at = 0; at < count; at++) {
        total += scores[at];
    }
    for (int32_t at = 0; at < count; at++) {
        scores[at] /= total;
    }
}

INLINE void raw_scores(const ml_output_map *map, const float *restrict sums, int32_t width,
                       double *restrict scores) {
    int64_t outputs = map->outputs;
    if (!map->mixes) {
        for (int32_t at = 0; at < outputs; at++) {
            scores[at] = map->offset[at] + map->scale[at] * sums[at];
        }
        return;
    }
    for (int32_t at = 0; at < outputs; at++) {
        scores[at] = map->offset[at] + map->scale[at] * sums[0];
    }
    for (int32_t column = 1; column < width; column++) {
        for (int32_t at = 0; at < outputs; at++) {
            scores[at] += map->scale[column * outputs + at] * sums[column];
        }
    }
}

static void map_outputs(const ml_forest *forest, const float *sums, int32_t rows, double *answers) {
    const ml_output_map map = forest->map;
    for (int64_t row = 0; row < rows; row++) {
        raw_scores(&map, sums + row * forest->stride, forest->width, answers + row * map.outputs);
    }
    for (const ml_link *link = map.links; link < map.links + map.link_count; link++) {
        if (link->kind == ML_LINK_LOGISTIC && map.link_count == 1) {
            apply_logistic(answers, (int64_t)rows * map.outputs);
        } else if (link->kind == ML_LINK_LOGISTIC) {
            for (int64_t row = 0; row < rows; row++) {
                apply_logistic(answers + row * map.outputs, link->outputs);
            }
        } else if (link->kind == ML_LINK_SOFTMAX) {
            for (int64_t row = 0; row < rows; row++) {
                apply_softmax(answers + row * map.outputs, link->outputs);
            }
        }
        answers += link->outputs;
    }
}
