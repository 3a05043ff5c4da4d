"""Export tapped requests as OpenTelemetry spans. This needs the `spans` extra, and is imported only when asked for."""
