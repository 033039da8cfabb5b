"""Checks and times jaxinterp beside its peers. Run `python -m benchmarks --help`."""
