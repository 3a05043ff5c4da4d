"""The report on a period of a sidecar's history: for a post-mortem, or for a week."""
