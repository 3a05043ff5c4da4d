"""Request bodies, framing, decoders and Prometheus's text format. This package does no I/O and names no server kind."""
