"""Decide what a load test has shown. `step` judges one step, and `conclusion` judges the run."""
