"""Errors, limits, redaction, logging and the event loop. Every other package may use these."""
