"""Load tests: run the steps, store them, and draw conclusions from what is stored."""
