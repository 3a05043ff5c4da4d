"""A stored load test, and everything that is worked out from it."""
