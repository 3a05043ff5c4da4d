# The simulator sends its spans to the sidecar, which then knows the phases of every request:
#   docker compose -f deploy/compose.yaml -f deploy/compose.spans.yaml up --build
services:
  sidecar:
    environment:
      TOKENPULSE_SPANS: 0.0.0.0:4317

  simulator:
    command: [simulate, --listen, "0.0.0.0:8080", --otlp-endpoint, "http://sidecar:4317"]
    environment:
      # A real server in its place needs this, or a request whose caller does not sample it has no span.
      OTEL_TRACES_SAMPLER: always_on
