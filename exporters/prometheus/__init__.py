"""This package exports records and snapshots as Prometheus metrics. docs/metrics.md lists them."""
