"""Time weuclid and its peers, and check every result. See `python -m benchmarks --help`."""
