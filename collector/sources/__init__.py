"""The inputs of the sidecar. Each file is one source of observations."""
