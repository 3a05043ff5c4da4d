"""A module for each dashboard: which panels it has, and what they ask."""
