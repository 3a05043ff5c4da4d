"""The HTTP server of the sidecar and of a load test."""
