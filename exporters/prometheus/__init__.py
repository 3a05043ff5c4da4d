"""This package exports records and snapshots as Prometheus metrics. Their help texts are the manual's table."""
