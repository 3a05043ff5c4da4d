# The servers to watch, as under `targets:` in tokenpulse's config file. With none, the chart installs only the
# rules and the dashboards, for sidecars that run in the servers' own pods.
targets: []
#  # Each address of a headless Service is a replica, with its own metrics.
#  - name: chat
#    url: http://chat-pods.models.svc.cluster.local:8080
#    dns_sd: true
#    labels: {team: search}
#    # With a tap or spans, this cost of one replica is split among the tenants.
#    hourly_cost: 2.5
#    # This accepts the speed that the replicas had at that time, and they are learned afresh.
#    accepted_at: "2026-03-01T09:30:00Z"
#  # An ordinary Service is a balancer. Any replica may answer, so it has no metrics to read.
#  - name: chat-users
#    url: http://chat.models.svc.cluster.local:80
#    metrics_url: none
#    slo: ["ttft.p99<500ms", "errors<1%"]
#    # Each of these two addresses becomes a port of the chart's Service.
#    tap: 0.0.0.0:10180
#    spans: 0.0.0.0:4317
#    tenant_header: X-Tenant
#  # Targets with one name are replicas of one service. Each has its own tap, and they share their objectives.
#  - {name: search, url: "http://search-0.search.models.svc.cluster.local:8080", tap: "0.0.0.0:10181"}
#  - {name: search, url: "http://search-1.search.models.svc.cluster.local:8080", tap: "0.0.0.0:10182"}
#  # One server with its GPUs. The exporter must be its own node's: a Service would lead to any node's.
#  - name: code
#    url: http://code-0.code-pods.models.svc.cluster.local:8080
#    gpu_metrics_url: http://gpu-node-1:9400/metrics
#    gpu: {namespace: models, pod: code-0}
#  # Each target in these files is a replica. They come from fileSd.existingConfigMap.
#  - name: gpus
#    file_sd: /etc/tokenpulse-sd/*.json

# Top-level keys of the config file: defaults for all targets.
defaults: {}
#  interval: 30s
#  labels: {cluster: eu-1}
#  # A slowdown that has paged for this long only warns.
#  accept_after: 12h

fileSd:
  # A ConfigMap of yours with Prometheus's file_sd files, mounted at /etc/tokenpulse-sd. A change needs no restart.
  existingConfigMap: ""

# The targets are shared out among this many pods. One pod watches at most 1,024, replicas included.
shards: 1

# These apply once a target has a `tap`, which puts the watcher in the path of users' requests.
tap:
  # With one pod, losing its node stops the traffic. Each pod sends its own probes.
  replicas: 1
  # A pod that stops waits this long for open streams.
  drainSeconds: 25

# This lets the servers' pods ask the watcher whether they hang, at the port 10108 of the chart's Service. The chart does
# not own those pods, so `helm get notes RELEASE` gives the liveness probe to add to each.
serverLiveness:
  enabled: false

# There is no public image. Build deploy/Dockerfile and name your copy here.
image:
  repository: ""
  tag: latest
  pullPolicy: IfNotPresent
imagePullSecrets: []

apiKey:
  # A Secret of yours. Each of its keys is a file in /var/run/secrets/tokenpulse.
  existingSecret: ""
  # The key for every target that has no credentials of its own. A hosted provider needs its own `api_key_file`.
  key: api-key

# The history and what has been learned are on an emptyDir, which outlives the container but not the pod.
# They take up to 1.2 GiB, unless `defaults` has another `keep_size`.
state:
  # A PersistentVolumeClaim of yours, on which they outlive the pod too.
  existingClaim: ""

notify:
  # A Secret of yours with the URLs to tell of incidents, one a line. Without one, only Prometheus alerts.
  existingSecret: ""
  key: urls

otlp:
  # Each request that passes a `tap` is exported as a span to this OpenTelemetry receiver, such as http://collector:4318.
  endpoint: ""
  # A Secret of yours with the receiver's headers, written as for OTEL_EXPORTER_OTLP_HEADERS.
  existingSecret: ""
  key: headers
  # Other OTEL_ variables.
  env: {}
  #  OTEL_RESOURCE_ATTRIBUTES: deployment.environment.name=production

# Messages and alerts link to an incident at this address, so it must work from the browser of whoever is paged.
# With shards, {shard} stands for the number of one. The default suits `kubectl port-forward`.
externalUrl: http://localhost:10108

podMonitor:
  enabled: true
  interval: 15s
  labels: {}

# The rules cover every sidecar that Prometheus scrapes. Enable them in one release only.
prometheusRule:
  enabled: true
  labels: {}
  # By the names at the top of files/rules.yml.
  thresholds: {}
  #  threshold:tokenpulse_queue:seconds: 5
  # Tokens/s of one stream, by target name.
  floors: {}
  #  chat: 20
  # Alerts link to these addresses, so they must work from the browser of whoever is paged.
  grafanaUrl: http://localhost:3000
  runbookUrl: http://localhost:10108/runbook

# ConfigMaps for Grafana's dashboard sidecar.
dashboards:
  enabled: true
  # The name or uid of the data source that they open on. `default` is whichever Grafana has as its default.
  datasource: default
  labels:
    grafana_dashboard: "1"
  annotations: {}

# No CPU limit: throttling would be measured as latency, and a tap would pass it on to users.
# A pod needs about 70 MB, and 0.5 MB for each healthy target or replica, so the limit suits the 1,024 that it admits.
# For a fleet, raise the request to match. Each tap adds about 16 MB.
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
