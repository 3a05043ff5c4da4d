"""Settings: what can be set, and how flags, environment variables and files combine."""
