"""The largest tables accepted. Each limit is far above real use."""

MAX_FEATURES = 100_000
MAX_OUTPUTS = 10_000
MAX_CLASSES = 5_000
# Half-star ratings can be classes. Many distinct fractions are a measurement.
MAX_FRACTIONAL_CLASSES = 25
