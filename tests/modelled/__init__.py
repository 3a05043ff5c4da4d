"""Inference servers modelled step by step in virtual time, which give the observations that a sidecar would make."""
