# TGI sends its spans to the sidecar, which then knows the phases of every request. Add this after compose.tgi.yaml.
services:
  sidecar:
    environment:
      TOKENPULSE_SPANS: 0.0.0.0:4317

  tgi:
    command: [--otlp-endpoint, "http://sidecar:4317"]
    environment:
      # At its default level TGI sends several spans for each token, with the generated text in them.
      LOG_LEVEL: text_generation_router::server=info
      # Otherwise a request whose caller does not sample it may have no span.
      OTEL_TRACES_SAMPLER: always_on
