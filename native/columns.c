#include "columns.h"

enum { DAY_SECONDS = 86400, DAYS_IN_400_YEARS = 146097, DAYS_IN_4_YEARS = 1461 };
/* From 1 March of the year 0 to 1 January 1970. */
enum { DAYS_BEFORE_1970 = 719468 };
/* Some three million years. */
static const double FARTHEST_INSTANT = 1e14;

const char *ml_columns_defect(const ml_columns *columns, int32_t inputs, int64_t rows) {
    if (columns->count < 1 || columns->count > INT32_MAX / 2 || columns->table_start[0] != 0 ||
        columns->table_start[columns->count] != columns->table_size) {
        return "there are no columns, or they do not cover their tables";
    }
    for (int32_t index = 0; index < columns->count; index++) {
        int64_t start = columns->table_start[index], end = columns->table_start[index + 1];
        uint8_t kind = columns->kind[index];
        if (columns->input[index] < 0 || columns->input[index] >= inputs ||
            kind > ML_FLOAT32_CODE) {
            return "a column's input or kind is out of range";
        }
        if (end < start || ((kind == ML_LOOKUP || ml_is_foreign_code(kind)) && end == start) ||
            (kind == ML_BY_ROW && end - start != rows)) {
            return "a column's table has the wrong size";
        }
    }
    return NULL;
}

static int64_t remainder_of(int64_t value, int64_t period) {
    int64_t remainder = value % period;
    return remainder < 0 ? remainder + period : remainder;
}

/* Years are counted from March, which puts each leap day at the end of its period. */
static int32_t calendar_part(ml_column_kind kind, int64_t days) {
    int32_t day = (int32_t)remainder_of(days + DAYS_BEFORE_1970, DAYS_IN_400_YEARS);
    day = (4 * day + 3) % DAYS_IN_400_YEARS / 4;
    day = (4 * day + 3) % DAYS_IN_4_YEARS / 4;
    /* From March on, every five months have 153 days. */
    int32_t month = (5 * day + 2) / 153;
    if (kind == ML_DAY_OF_YEAR) {
        return (day + 60) % 366 + 1;
    }
    return kind == ML_MONTH ? (month + 2) % 12 + 1 : day - (153 * month + 2) / 5 + 1;
}

static double look_up(const ml_column *column, double position) {
    int64_t last = column->table_size - 1;
    return column->table[position >= 0 && position < last ? (int64_t)position : last];
}

double ml_derive(const ml_column *column, double value, int64_t row) {
    if (column->kind == ML_BY_ROW) {
        return column->table[row];
    }
    if (column->kind == ML_LOOKUP) {
        return look_up(column, value);
    }
    if (ml_is_foreign_code(column->kind)) {
        double code = column->kind == ML_FLOAT32_CODE ? (float)value : trunc(value);
        return isnan(code) ? NAN : look_up(column, code);
    }
    if (!(fabs(value) < FARTHEST_INSTANT)) {
        return NAN;
    }
    int64_t days = (int64_t)(value / DAY_SECONDS);
    days -= (double)days * DAY_SECONDS > value;
    if (column->kind == ML_TIME_OF_DAY) {
        return value - (double)days * DAY_SECONDS;
    }
    /* 1970 began on a Thursday. */
    return column->kind == ML_WEEKDAY ? remainder_of(days + 3, 7) + 1
                                      : calendar_part(column->kind, days);
}

void ml_load_sparse(const ml_matrix *matrix, int32_t input, int64_t first_row, int32_t rows,
                    double *values) {
    const int64_t *selected = matrix->selection ? matrix->selection + first_row : NULL;
    int64_t low = selected ? selected[0] : first_row;
    int64_t high = selected ? selected[rows - 1] : first_row + rows - 1;
    int64_t at = matrix->column_starts[input], end = matrix->column_starts[input + 1];
    for (int64_t past = end; at < past;) {
        int64_t middle = at + (past - at) / 2;
        bool is_before = matrix->stored_rows[middle] < low;
        at = is_before ? middle + 1 : at;
        past = is_before ? past : middle;
    }
    /* A double with every bit set is a NaN. */
    memset(values, matrix->absent_is_missing ? 0xff : 0, rows * sizeof *values);
    size_t size = matrix->is_double ? sizeof(double) : sizeof(float);
    for (int64_t place = 0, row; at < end && (row = matrix->stored_rows[at]) <= high; at++) {
        while (selected && selected[place] < row) {
            place++;
        }
        if (selected ? selected[place] == row : row >= low) {
            values[selected ? place : row - low] =
                ml_cell_value((const char *)matrix->data + at * size, matrix->is_double);
        }
    }
}
