"""Training rows, checked and read as the service does with those of a request."""

import json

from manyleaf.tables.files import read_examples
from manyleaf.tables.row_shapes import first_row_names


def examples_from_rows(rows, columns, targets, options):
    first_row_names(rows, columns)
    return read_examples(json.dumps({"columns": columns, "rows": rows}).encode(), targets, options)
