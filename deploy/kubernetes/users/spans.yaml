# TGI sends its spans to the sidecar in its pod. OTLP_ENDPOINT is the variable for its flag --otlp-endpoint.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tgi
spec:
  template:
    spec:
      containers:
        - name: tokenpulse
          resources:
            requests: {memory: 256Mi}
        - name: tgi
          env:
            - {name: OTLP_ENDPOINT, value: "http://127.0.0.1:4317"}
            # At its default level TGI sends several spans for each token, with the generated text in them.
            - {name: LOG_LEVEL, value: "text_generation_router::server=info"}
            # Otherwise a request whose caller does not sample it may have no span.
            - {name: OTEL_TRACES_SAMPLER, value: always_on}
