"""This package runs a load test and stores it. `collector.results` analyses what was stored."""
