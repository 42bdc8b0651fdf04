/* One kernel set. The including file gives its names, its vector size and its target. */
#include "table.h"

#ifdef KERNELS_TARGET
#include <immintrin.h>
#define PRAGMA_TEXT(text) _Pragma(#text)
#define PRAGMA(text) PRAGMA_TEXT(text)
#ifdef __clang__
PRAGMA(clang attribute push(__attribute__((target(KERNELS_TARGET))), apply_to = function))
#else
PRAGMA(GCC target(KERNELS_TARGET))
#endif
#endif

#include "accumulate.h"
#include "gradients.h"
#include "links.h"
#include "project.h"
#include "rank.h"
#include "rows.h"
#include "scan.h"
#include "shapley.h"
#include "traverse.h"

const ml_kernels KERNELS = {
    .name = KERNELS_NAME,
    .load_column = load_column,
    .rank = rank,
    .measure = measure,
    .sketch = sketch_rows,
    .gather_bins = gather_bins,
    .add_gathered = add_gathered,
    .add_sums = add_sums,
    .subtract_sums = subtract_sums,
    .sum_bins = sum_bins,
    .scan_tile = scan_tile,
    .partition = partition,
    .sum_leaf = sum_leaf,
    .add_leaves = add_leaves,
    .sum_block = sum_block,
    .sum_row = sum_row,
    .rank_row = rank_row,
    .add_scores = add_scores,
    .start_linear = start_linear,
    .finish_scores = finish_scores,
    .explain_part = explain_part,
};

#if defined(KERNELS_TARGET) && defined(__clang__)
#pragma clang attribute pop
#endif
