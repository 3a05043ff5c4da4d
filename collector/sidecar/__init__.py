"""Watching servers: probes and scrapes on their own clocks, for as long as the process lives."""
