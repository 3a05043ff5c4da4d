# From the repository's root: docker build -f deploy/Dockerfile -t tokenpulse .
FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml README.md .ci/constraints.txt ./
COPY collector collector
COPY exporters exporters
# The package holds the runbook, and the files that `init` writes, as symbolic links.
COPY docs/runbook.md docs/runbook.md
COPY deploy/prometheus deploy/prometheus
COPY deploy/alertmanager deploy/alertmanager
COPY grafana/dashboards grafana/dashboards
COPY grafana/provisioning grafana/provisioning
RUN python -m venv /opt/tokenpulse
RUN /opt/tokenpulse/bin/pip install --no-cache-dir --constraint constraints.txt ".[spans]"

FROM python:3.11-slim
COPY --from=build /opt/tokenpulse /opt/tokenpulse
# The sidecar keeps its state in this folder. A volume that is mounted here takes its owner.
RUN install -d -o 65532 -g 65532 /var/lib/tokenpulse
# Caches and stored runs go to /tmp, the only other place that needs to be writable.
ENV PATH=/opt/tokenpulse/bin:$PATH HOME=/tmp XDG_STATE_HOME=/var/lib PYTHONUNBUFFERED=1
WORKDIR /tmp
USER 65532:65532
EXPOSE 10108
ENTRYPOINT ["tokenpulse"]
CMD ["run", "--listen", "0.0.0.0:10108"]
