"""A run's summary as tables, files and an HTML report."""
