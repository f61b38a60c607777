"""Benchmarks of aiomr against its peers: `python -m benchmarks --help`."""
