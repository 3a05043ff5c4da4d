"""Settings. Each is parsed once, here, from a flag, a variable or a file into a typed value."""
