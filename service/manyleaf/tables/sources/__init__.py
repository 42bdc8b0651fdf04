"""One reader per file format. Each gives column names first, and then Tables."""
