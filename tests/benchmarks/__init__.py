"""Benchmarks, each run with `make benchmark NAME=...`. They need Linux. docs/performance.md has the results."""
