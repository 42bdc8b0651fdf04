"""manyleaf beside its peers, in one run on one machine. Run `python -m benchmarks --help`."""
