"""The detector: it learns how fast a server is at each load, and reports conditions. docs/detector.md has its method.

This package is pure. It does no I/O, and takes the time only from its arguments.
"""
