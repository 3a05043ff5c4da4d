# Alerts for tokenpulse. They need rules.yml, whose first rules are the thresholds.
# critical is what users feel, and is meant to page; warning is a cause or a blind spot.
groups:
  - name: tokenpulse-alerts
    interval: 15s
    rules:
      # These two have no `for`: their recording rules do the waiting.
      - alert: TokenThroughputDrop
        expr: target:tokenpulse_drop:tokens_per_second
        labels:
          severity: critical
        annotations:
          summary: Token generation has slowed down
          description: >-
            A stream from {{ $labels.target }} ({{ $labels.instance }}) gets {{ $value | printf "%.1f" }} tokens/s.
            That is below the floor, or further below its baseline than load explains.
          runbook: docs/runbook.md#tokenthroughputdrop
          dashboard: /d/tokenpulse-overview

      - alert: GenerationStalled
        expr: target:tokenpulse_stalled:present
        labels:
          severity: critical
        annotations:
          summary: The server takes requests and generates nothing
          description: >-
            {{ $labels.target }} ({{ $labels.instance }}) has had requests open and shown no progress for at least
            90 seconds.
          runbook: docs/runbook.md#generationstalled
          dashboard: /d/tokenpulse-overview

      - alert: ProbesFailing
        expr: target:tokenpulse_failing:ratio unless target:tokenpulse_stalled:present
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Requests to the server fail
          description: >-
            {{ $value | humanizePercentage }} of a probe's requests to {{ $labels.target }} ({{ $labels.instance }})
            fail.
          runbook: docs/runbook.md#probesfailing
          dashboard: /d/tokenpulse-overview

      # Each `for` below outlasts the 2 minute window of its mean, so one slow request never fires it.
      - alert: QueueTimeHigh
        expr: |
          (
            target:tokenpulse_queue_seconds:mean2m > scalar(threshold:tokenpulse_queue:seconds)
            or (min_over_time(tokenpulse_server_requests_waiting[1m]) >= 1 unless target:tokenpulse_queue_seconds:mean2m) * 0
          )
          and present_over_time(target:tokenpulse_watched:present[2m])
          unless target:tokenpulse_stalled:present
        for: 150s
        labels:
          severity: warning
        annotations:
          summary: Requests wait in the server's queue
          description: >-
            Requests to {{ $labels.target }} ({{ $labels.instance }})
            {{ if gt $value 0.0 }}wait {{ $value | humanizeDuration }} on average{{ else }}are always waiting{{ end }}.
          runbook: docs/runbook.md#queuetimehigh
          dashboard: /d/tokenpulse-detail

      - alert: OutsideLatencyHigh
        expr: target:tokenpulse_outside_seconds:mean2m > scalar(threshold:tokenpulse_outside:seconds)
        for: 150s
        labels:
          severity: warning
        annotations:
          summary: The path to the server is slow
          description: >-
            Requests to {{ $labels.target }} ({{ $labels.instance }}) spend {{ $value | humanizeDuration }} outside
            the server.
          runbook: docs/runbook.md#outsidelatencyhigh
          dashboard: /d/tokenpulse-overview

      - alert: ServerMetricsUnavailable
        expr: |
          avg_over_time(tokenpulse_server_scrape_success[2m]) < 0.5
          and present_over_time(target:tokenpulse_watched:present[1m])
          unless present_over_time(target:tokenpulse_starting:present[1m])
          unless target:tokenpulse_failing:ratio
          unless target:tokenpulse_stalled:present
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The server's metrics cannot be read
          description: The sidecar at {{ $labels.instance }} cannot read the metrics of {{ $labels.target }}.
          runbook: docs/runbook.md#servermetricsunavailable
          dashboard: /d/tokenpulse-detail

      # A sidecar that has never answered is known only by its job's name.
      - alert: SidecarDown
        expr: |
          (up == 0 and on (job, instance) instance:tokenpulse_sidecar:present) or up{job=~"(.*/)?tokenpulse"} == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Prometheus cannot reach the sidecar
          description: The sidecar at {{ $labels.instance }} does not answer, so no other alert can fire for its targets.
          runbook: docs/runbook.md#sidecardown
          dashboard: /d/tokenpulse-detail
