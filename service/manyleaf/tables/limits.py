"""The largest tables accepted. Each limit is far above real use."""

MAX_COLUMNS = 200_000
MAX_FEATURES = 100_000
MAX_OUTPUTS = 10_000
MAX_CLASSES = 5_000
# Half-star ratings can be classes. Many distinct fractions are a measurement.
MAX_FRACTIONAL_CLASSES = 25
# Blank lines times columns: a blank line takes as much memory as a row while a file is read.
MAX_BLANK_CELLS = 50_000_000
