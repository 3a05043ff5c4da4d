"""The times that are learned. Each module has a `SIGNAL` and a `measure(event, seen)`, and is found by being here."""
