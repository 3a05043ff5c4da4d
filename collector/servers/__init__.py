"""All that is special about each server kind. No other package names one, and this package does no I/O."""
