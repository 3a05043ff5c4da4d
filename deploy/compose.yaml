# A simulated server with some traffic, the sidecar, Prometheus, Alertmanager and Grafana:
#   docker compose -f deploy/compose.yaml up --build
name: tokenpulse

x-tokenpulse: &tokenpulse
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

services:
  simulator:
    <<: *tokenpulse
    command: [simulate, --listen, "0.0.0.0:8080"]
    ports: ["127.0.0.1:8080:8080"]

  # Stands in for users. It starts again every hour, and when the simulator was not up yet.
  traffic:
    <<: *tokenpulse
    command: [bench, "http://simulator:8080", --rate, "2", --duration, 1h]
    depends_on: [simulator]

  sidecar:
    <<: *tokenpulse
    command: [run, "http://simulator:8080", --listen, "0.0.0.0:10108", --state-dir, /var/lib/tokenpulse]
    environment:
      TOKENPULSE_EXTERNAL_URL: http://localhost:10108
      # Set this where you start Compose to have the sidecar tell of incidents, as in slack://T000/B000/XXXX.
      TOKENPULSE_NOTIFY: ${TOKENPULSE_NOTIFY:-}
    ports: ["127.0.0.1:10108:10108"]
    volumes:
      - state:/var/lib/tokenpulse

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  alertmanager:
    image: prom/alertmanager:v0.28.1
    command: [--config.file=/etc/alertmanager/alertmanager.yml, --storage.path=/alertmanager, --cluster.listen-address=]
    restart: unless-stopped
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager:/etc/alertmanager:ro

  # Anyone who reaches the port can look. There is no account, and so no password.
  grafana:
    image: grafana/grafana:12.3.1
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/dashboards:/var/lib/grafana/dashboards:ro

volumes:
  prometheus:
  state:
