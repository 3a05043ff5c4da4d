"""The sidecar: a supervisor, a watcher for each target, and the stream that carries observations to the sinks."""
