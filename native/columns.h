/* What trees split on: an input as it is, or something that follows from one. */
#ifndef ML_COLUMNS_H
#define ML_COLUMNS_H

#include "base.h"

typedef struct {
    int32_t input;
    ml_column_kind kind;
    const float *table;
    int64_t table_size;
} ml_column;

static inline ml_column ml_column_at(const ml_columns *columns, int32_t index) {
    int64_t start = columns->table_start[index];
    return (ml_column){columns->input[index], columns->kind[index], columns->tables + start,
                       columns->table_start[index + 1] - start};
}

static inline bool ml_is_derived(ml_column_kind kind) {
    return kind > ML_CATEGORY;
}

/* A category's code as another library reads it from any number. */
static inline bool ml_is_foreign_code(ml_column_kind kind) {
    return kind == ML_TRUNCATED_CODE || kind == ML_FLOAT32_CODE;
}

static inline bool ml_is_split_by_sets(ml_column_kind kind) {
    return kind == ML_CATEGORY || ml_is_foreign_code(kind);
}

/* NULL if every column is safe to read from `inputs` inputs. `rows` is -1 to refuse ML_BY_ROW. */
const char *ml_columns_defect(const ml_columns *columns, int32_t inputs, int64_t rows);
/* A derived column's value, from its input's. */
double ml_derive(const ml_column *column, double value, int64_t row);
/* Writes some rows of one input of a sparse matrix. */
void ml_load_sparse(const ml_matrix *matrix, int32_t input, int64_t first_row, int32_t rows,
                    double *values);

static inline const char *ml_row_address(const ml_matrix *matrix, int64_t row) {
    return (const char *)matrix->data +
           (matrix->selection ? matrix->selection[row] : row) * matrix->row_stride;
}

static inline double ml_cell_value(const char *cell, bool is_double) {
    typedef double any_double __attribute__((aligned(1), may_alias));
    typedef float any_float __attribute__((aligned(1), may_alias));
    return is_double ? *(const any_double *)cell : *(const any_float *)cell;
}

#endif
