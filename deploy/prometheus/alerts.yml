# Alerts for tokenpulse. They need rules.yml, whose first group has the thresholds and the addresses for links.
# critical is meant to page, and warning to make a ticket.
#
# Values come from `query` and not from labels, because a changed label would resolve the alert.
groups:
  # These are about what a sidecar's verdict does not cover.
  - name: tokenpulse-alerts
    interval: 15s
    rules:
      # An address that is still scraped has not gone: its sidecar is down, or was told to drop the target.
      - alert: TargetVanished
        expr: |
          group without (instance, pod, node) (present_over_time(target:tokenpulse_judged:present[1h]))
          unless on (job, target) present_over_time(target:tokenpulse_judged:present[3m])
          unless on (job, target) (
            present_over_time(target:tokenpulse_judged:present[1h]) and on (job, instance) present_over_time(up[3m])
          )
          unless on (job, target) label_replace(
            group by (job, target) (present_over_time(target:tokenpulse_judged:present[65m])),
            "target", "$1-path", "target", "(.+)"
          )
        labels:
          severity: critical
        annotations:
          summary: All replicas of a target have gone
          description: >-
            {{- $own := printf "{job=%q,target=%q}" $labels.job $labels.target -}}
            No sidecar of {{ $labels.target }} is left in the job {{ $labels.job }}. This alert ends by itself an hour
            after the last one went.
            {{- with query (print "last_over_time(tokenpulse_target_info" $own "[1h])") }}{{ $info := (first .).Labels }}
            {{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}
            {{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #targetvanished
          dashboard: &overview >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "grafana" }}
            {{- else }}http://localhost:3000{{ end -}}
            /d/tokenpulse-overview?var-job={{ urlquery $labels.job }}
            {{- with $labels.instance }}&var-instance={{ urlquery . }}{{ end }}
            {{- if ne $labels.target $labels.watched_fleet }}&var-target={{ urlquery $labels.target }}{{ end }}

      # Every shard counts the whole fleet, so this alert has no instance.
      - alert: FleetEmpty
        expr: max without (instance, pod, node) (last_over_time(tokenpulse_discovery_replicas[3m])) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A fleet has no replicas
          description: >-
            DNS or the files name no replica of {{ $labels.target }}, so its pods are gone or unready.
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #fleetempty
          dashboard: &whole_job >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "grafana" }}
            {{- else }}http://localhost:3000{{ end -}}
            /d/tokenpulse-overview?var-job={{ urlquery $labels.job }}

      # An objective belongs to a whole service, so this alert has no instance.
      - alert: ObjectiveBurning
        expr: |
          job:tokenpulse_objective_paging:present
          and job:tokenpulse_objective_budget:ratio
          unless on (job, target) present_over_time(target:tokenpulse_path_explained:present[2m])
          unless on (job, target) label_replace(
            group by (job, target) (job:tokenpulse_objective_paging:present),
            "target", "$1-path", "target", "(.+)"
          )
        labels:
          severity: critical
        annotations:
          summary: An objective's error budget is being spent too fast
          description: &burn >-
            {{- $own := printf "job=%q,target=%q,objective=%q" $labels.job $labels.target $labels.objective -}}
            {{- $burn := print "job:tokenpulse_objective_burn:ratio{" $own -}}
            {{ $labels.target }} is missing its objective {{ $labels.objective }}.
            {{- with query (print "100 * job:tokenpulse_objective_budget:ratio{" $own "}") }}
            It allows {{ first . | value | printf "%.3g%%" }} of requests to be bad.{{ end }}
            {{- with query (print $burn ",window='5m'}") }}
            The last 5 minutes had {{ first . | value | printf "%.1f" }} times that share.{{ end }}
            {{- with query (print $burn ",window='1h'} * 100 / 720") }}
            The last hour spent about {{ first . | value | printf "%.1f%%" }} of a 30-day budget.{{ end }}
            {{- with query (print $burn ",window='3d'} * 100 / 10") }}
            The last 3 days spent about {{ first . | value | printf "%.0f%%" }}.{{ end }}
            {{- if query (print "tokenpulse_objective_target_ratio{" $own ",source='users'}") }}
            It is judged by users' requests.{{ end }}
            {{- if query (print "tokenpulse_objective_target_ratio{" $own ",source='server'}") }}
            It is judged by the server's own metrics.{{ end }}
            {{- if query (print "tokenpulse_objective_target_ratio{" $own ",source='probes'}") }}
            It is judged by probes.{{ end }}
          runbook: &burn_runbook >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #objectiveburning
          dashboard: &users >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "grafana" }}
            {{- else }}http://localhost:3000{{ end -}}
            /d/tokenpulse-users?var-job={{ urlquery $labels.job }}
            {{- if not $labels.watched_fleet }}&var-target={{ urlquery $labels.target }}{{ end }}

      # This is the ticket for a slower burn. It never fires beside the page.
      - alert: ObjectiveBurning
        expr: |
          last_over_time(job:tokenpulse_objective_warns:bool[6h]) == 1
          and job:tokenpulse_objective_budget:ratio
          unless job:tokenpulse_objective_paging:present
          unless on (job, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: warning
        annotations:
          summary: An objective's error budget will not last
          description: *burn
          runbook: *burn_runbook
          dashboard: *users

      # This waits for longer than the window of its mean, so one slow request never fires it.
      - alert: QueueTimeHigh
        expr: |
          (
            avg_over_time(tokenpulse_queue_wait_seconds[2m]) > scalar(max(threshold:tokenpulse_queue:seconds))
            or (min_over_time(tokenpulse_server_requests_waiting[1m]) >= 1 unless present_over_time(tokenpulse_queue_wait_seconds[2m])) * 0
          )
          and present_over_time(tokenpulse_level[2m])
          unless ignoring (condition) tokenpulse_condition{condition="stalled"} == 1
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        for: 150s
        labels:
          severity: warning
        annotations:
          summary: Requests wait in the server's queue
          description: >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            Requests to {{ $labels.target }} ({{ $labels.instance }})
            {{ if gt $value 0.0 }}wait {{ $value | humanizeDuration }} on average{{ else }}are always waiting{{ end }}.
            {{- with query (print "tokenpulse_target_info" $own) }}{{ $info := (first .).Labels }}
            {{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}
            {{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #queuetimehigh
          dashboard: &detail >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "grafana" }}
            {{- else }}http://localhost:3000{{ end -}}
            /d/tokenpulse-detail?var-job={{ urlquery $labels.job }}
            {{- with $labels.instance }}&var-instance={{ urlquery . }}{{ end }}
            {{- with $labels.target }}&var-target={{ urlquery . }}{{ end }}

      - alert: ServerMetricsUnavailable
        expr: |
          avg_over_time(tokenpulse_server_scrape_success[2m]) < 0.5
          and present_over_time(tokenpulse_level[1m])
          unless (
            max_over_time(tokenpulse_server_starting[1m]) == 1
            unless time() - tokenpulse_start_time_seconds >= scalar(max(threshold:tokenpulse_startup:seconds))
          )
          unless ignoring (condition) tokenpulse_condition{condition=~"probes_failing|stalled"} == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: The server's metrics cannot be read
          description: >-
            The sidecar at {{ $labels.instance }} cannot read the metrics of {{ $labels.target }}.
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #servermetricsunavailable
          dashboard: *detail

      - alert: TapTurnsUsersAway
        expr: increase(tokenpulse_tap_turned_away_requests_total[2m]) > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: The tap turns users away
          description: >-
            The tap at {{ $labels.instance }} cannot open connections to {{ $labels.target }}, so users get a 503.
            The shortage is the sidecar's, and its log names it.
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #tapturnsusersaway
          dashboard: *overview

      - alert: DiscoveryFailing
        expr: |
          avg_over_time(tokenpulse_discovery_success[2m]) < 0.5
          or min_over_time(tokenpulse_discovery_unwatched_replicas[1m]) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Replicas may be going unwatched
          description: >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            The sidecar at {{ $labels.instance }} cannot follow the replicas of {{ $labels.target }}. Its log says why.
            {{- with query (print "tokenpulse_discovery_unwatched_replicas" $own " > 0") }}
            Found and not watched: {{ first . | value }}.{{ end }}
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #discoveryfailing
          dashboard: *whole_job

      - alert: NotificationsFailing
        expr: tokenpulse_notifications_waiting > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The sidecar's own messages do not arrive
          description: >-
            The sidecar at {{ $labels.instance }} cannot reach {{ $labels.receiver }}. Messages that wait: {{ $value }}.
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #notificationsfailing
          dashboard: *detail

      - alert: SpansDropped
        expr: rate(tokenpulse_exported_requests_total{result="dropped"}[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The sidecar's spans do not arrive
          description: >-
            The sidecar at {{ $labels.instance }} drops the spans that it should export, so traces lack them. Users are not affected.
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #spansdropped
          dashboard: *detail

      - alert: StateNotSaved
        expr: tokenpulse_state_saved == 0 or increase(tokenpulse_history_lost_rows_total[10m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The sidecar cannot save its state
          description: >-
            The sidecar at {{ $labels.instance }} cannot write all of its history and of what it has learned. It still watches.
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #statenotsaved
          dashboard: *detail

      # Users' requests went through this sidecar. The page lasts for a day, and is then the warning below.
      - alert: SidecarDown
        expr: up == 0 and on (job, instance) last_over_time(instance:tokenpulse_has_tap:bool[1d]) == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Prometheus cannot reach a sidecar that carries users' requests
          description: >-
            The sidecar at {{ $labels.instance }} does not answer. It had a tap, so users may not reach the server.
          runbook: &sidecar_runbook >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #sidecardown
          dashboard: *detail

      # A sidecar that has not answered for a day is known only by its job's name.
      - alert: SidecarDown
        expr: |
          (
            up == 0 and on (job, instance) present_over_time(instance:tokenpulse_has_tap:bool[1d])
            or up{job=~"(.*/)?tokenpulse"} == 0
          )
          unless on (job, instance) last_over_time(instance:tokenpulse_has_tap:bool[1d]) == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Prometheus cannot reach the sidecar
          description: >-
            The sidecar at {{ $labels.instance }} does not answer, so nothing watches its targets.
          runbook: *sidecar_runbook
          dashboard: *detail

  # These are the sidecar's verdict. It has already waited, so they have no `for`. They outlast a silent sidecar by 4 minutes.
  - name: tokenpulse-verdict
    interval: 15s
    rules:
      # `make dashboards` writes the rest of this file from the sidecar's symptoms.
      - alert: ProbesFailing
        expr: |
          max without (condition) (last_over_time(condition:tokenpulse_alert:severity{condition="probes_failing"}[4m])) == 2
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: critical
        annotations:
          summary: "Probes are failing"
          description: &probes_failing_description >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{ $labels.target }} ({{ $labels.instance }}) cannot be reached, or fails its probes.
            {{- with query (print "100 * tokenpulse_probe_failure_ratio" $own) }} Of recent probes {{ first . | value | printf "%.0f%%" }} failed, mostly as {{ first . | label "outcome" }}.{{ end }}
            {{- with query (print "tokenpulse_server_starting" $own " == 1") }} The server has never answered this sidecar.{{ end }}
            {{- with query (print "tokenpulse_condition_recovering_timestamp_seconds{condition='probes_failing'} and on (job, instance, target) tokenpulse_level" $own) }} It is recovering.{{ end }}
            {{- with query (print "tokenpulse_cause_info{condition='probes_failing'} and on (job, instance, target) tokenpulse_level" $own) }}{{ $why := (first .).Labels }}
            {{- with $why.cause }} Likely cause: {{ . }}.{{ end }}
            {{- with $why.evidence }} {{ . }}{{ end }}{{ with $why.advice }} {{ . }}{{ end }}{{ end }}
            {{- with query (print "tokenpulse_target_info" $own) }}{{ $info := (first .).Labels }}
            {{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}
            {{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}
          server: &probes_failing_server >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_incident_info{condition='probes_failing'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | label "server_url" }}{{ end }}
          since: &probes_failing_since >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_condition_start_timestamp_seconds{condition='probes_failing'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | value | humanizeTimestamp | reReplaceAll "([.][0-9]+)? [+]0000" "" }}{{ end }}
          incident: &probes_failing_incident >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_incident_info{condition='probes_failing'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | label "incident_url" }}{{ end }}
          users: &who_is_hurt >-
            {{- $own := printf "job=%q,instance=%q,target=%q" $labels.job $labels.instance $labels.target -}}
            {{- $sum := "round(sum by (tenant) (increase(tokenpulse_user_requests_total{%s}[5m]))) > 0" -}}
            {{- with query (print "sort_desc(topk(5, " (printf $sum $own) "))") }}In the last 5 minutes:
            {{- range . }} {{ .Labels.tenant }} sent {{ .Value | printf "%.0f" }}
            {{- with query (printf $sum (printf "%s,tenant=%q,outcome=~'server_error|truncated|unreachable|timeout|overloaded'" $own .Labels.tenant)) }}
            and {{ first . | value | printf "%.0f" }} failed{{ end }}.{{ end }}
            {{- else }}Possibly all its users. No tap has seen a request end in the last 5 minutes.{{ end }}
          action: "Check that the server runs, and read its log. 'tokenpulse probe URL' shows its reply."
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #probesfailing
          dashboard: *overview

      - alert: GenerationStalled
        expr: |
          max without (condition) (last_over_time(condition:tokenpulse_alert:severity{condition="stalled"}[4m])) == 2
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: critical
        annotations:
          summary: "Generation has stalled"
          description: &stalled_description >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{ $labels.target }} ({{ $labels.instance }}) has requests open and makes no progress with all or some of them, for good or again and again.
            {{- with query (print "tokenpulse_server_requests_running" $own) }} Requests running: {{ first . | value | printf "%.0f" }}.{{ end }}
            {{- with query (print "tokenpulse_server_requests_waiting" $own) }} Requests waiting: {{ first . | value | printf "%.0f" }}.{{ end }}
            {{- with query (print "tokenpulse_condition_recovering_timestamp_seconds{condition='stalled'} and on (job, instance, target) tokenpulse_level" $own) }} It is recovering.{{ end }}
            {{- with query (print "tokenpulse_cause_info{condition='stalled'} and on (job, instance, target) tokenpulse_level" $own) }}{{ $why := (first .).Labels }}
            {{- with $why.cause }} Likely cause: {{ . }}.{{ end }}
            {{- with $why.evidence }} {{ . }}{{ end }}{{ with $why.advice }} {{ . }}{{ end }}{{ end }}
            {{- with query (print "tokenpulse_target_info" $own) }}{{ $info := (first .).Labels }}
            {{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}
            {{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}
          server: &stalled_server >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_incident_info{condition='stalled'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | label "server_url" }}{{ end }}
          since: &stalled_since >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_condition_start_timestamp_seconds{condition='stalled'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | value | humanizeTimestamp | reReplaceAll "([.][0-9]+)? [+]0000" "" }}{{ end }}
          incident: &stalled_incident >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_incident_info{condition='stalled'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | label "incident_url" }}{{ end }}
          users: *who_is_hurt
          action: "Save the server's log, and restart it. If only one kind of request hangs, send that kind elsewhere."
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #generationstalled
          dashboard: *overview

      - alert: UserRequestsFailing
        expr: |
          max without (condition) (last_over_time(condition:tokenpulse_alert:severity{condition="errors"}[4m])) == 2
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: critical
        annotations:
          summary: "Users' requests are failing"
          description: &errors_description >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            Users' requests to {{ $labels.target }} ({{ $labels.instance }}) fail.
            {{- with query (print "100 * tokenpulse_user_failure_ratio" $own) }} Of the recent ones, on all routes or on the worst, {{ first . | value | printf "%.0f%%" }} failed, mostly as {{ first . | label "outcome" }}.{{ end }}
            {{- with query (print "tokenpulse_condition_recovering_timestamp_seconds{condition='errors'} and on (job, instance, target) tokenpulse_level" $own) }} It is recovering.{{ end }}
            {{- with query (print "tokenpulse_cause_info{condition='errors'} and on (job, instance, target) tokenpulse_level" $own) }}{{ $why := (first .).Labels }}
            {{- with $why.cause }} Likely cause: {{ . }}.{{ end }}
            {{- with $why.evidence }} {{ . }}{{ end }}{{ with $why.advice }} {{ . }}{{ end }}{{ end }}
            {{- with query (print "tokenpulse_target_info" $own) }}{{ $info := (first .).Labels }}
            {{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}
            {{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}
          server: &errors_server >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_incident_info{condition='errors'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | label "server_url" }}{{ end }}
          since: &errors_since >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_condition_start_timestamp_seconds{condition='errors'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | value | humanizeTimestamp | reReplaceAll "([.][0-9]+)? [+]0000" "" }}{{ end }}
          incident: &errors_incident >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_incident_info{condition='errors'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | label "incident_url" }}{{ end }}
          users: *who_is_hurt
          action: "Read the server's log. If the failures began at a rollout, roll it back."
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #userrequestsfailing
          dashboard: *overview

      - alert: RepliesWrong
        expr: |
          max without (condition) (last_over_time(condition:tokenpulse_alert:severity{condition="wrong_output"}[4m])) == 2
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: critical
        annotations:
          summary: "Replies are wrong"
          description: &wrong_output_description >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            Replies of {{ $labels.target }} ({{ $labels.instance }}) succeed, but are empty, garbled or not what is expected, or their vectors are unusable.
            The sidecar's web UI says which, and how many.
            {{- with query (print "tokenpulse_condition_recovering_timestamp_seconds{condition='wrong_output'} and on (job, instance, target) tokenpulse_level" $own) }} It is recovering.{{ end }}
            {{- with query (print "tokenpulse_cause_info{condition='wrong_output'} and on (job, instance, target) tokenpulse_level" $own) }}{{ $why := (first .).Labels }}
            {{- with $why.cause }} Likely cause: {{ . }}.{{ end }}
            {{- with $why.evidence }} {{ . }}{{ end }}{{ with $why.advice }} {{ . }}{{ end }}{{ end }}
            {{- with query (print "tokenpulse_target_info" $own) }}{{ $info := (first .).Labels }}
            {{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}
            {{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}
          server: &wrong_output_server >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_incident_info{condition='wrong_output'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | label "server_url" }}{{ end }}
          since: &wrong_output_since >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_condition_start_timestamp_seconds{condition='wrong_output'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | value | humanizeTimestamp | reReplaceAll "([.][0-9]+)? [+]0000" "" }}{{ end }}
          incident: &wrong_output_incident >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_incident_info{condition='wrong_output'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | label "incident_url" }}{{ end }}
          users: *who_is_hurt
          action: "Send the server a request and read the reply. Roll back a recent rollout, or else restart the replica."
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #replieswrong
          dashboard: *overview

      - alert: RepliesWrong
        expr: |
          max without (condition) (last_over_time(condition:tokenpulse_alert:severity{condition="wrong_output"}[4m])) == 1
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: warning
        annotations:
          summary: "Replies are wrong"
          description: *wrong_output_description
          server: *wrong_output_server
          since: *wrong_output_since
          incident: *wrong_output_incident
          users: *who_is_hurt
          action: "Send the server a request and read the reply. Roll back a recent rollout, or else restart the replica."
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #replieswrong
          dashboard: *overview

      - alert: TokenThroughputDrop
        expr: |
          max without (condition) (last_over_time(condition:tokenpulse_alert:severity{condition="slow"}[4m])) == 2
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: critical
        annotations:
          summary: "Generation is slower than usual"
          description: &slow_description >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{ $labels.target }} ({{ $labels.instance }}) is slow.
            {{- with query (print "tokenpulse_speed_tokens_per_second" $own) }} A request gets {{ first . | value | printf "%.1f" }} tokens/s.{{ end }}
            {{- with query (print "tokenpulse_expected_speed_tokens_per_second" $own) }} Usual at this load is {{ first . | value | printf "%.1f" }} tokens/s.{{ end }}
            {{- with query (print "100 * tokenpulse_speed_ratio" $own) }} The speed is {{ first . | value | printf "%.0f%%" }} of the usual one.{{ end }}
            {{- with query (print "target:tokenpulse_speed_over_floor:ratio" $own " < 1") }} It is below the floor.{{ end }}
            {{- with query (print "tokenpulse_condition_recovering_timestamp_seconds{condition='slow'} and on (job, instance, target) tokenpulse_level" $own) }} It is recovering.{{ end }}
            {{- with query (print "tokenpulse_cause_info{condition='slow'} and on (job, instance, target) tokenpulse_level" $own) }}{{ $why := (first .).Labels }}
            {{- with $why.cause }} Likely cause: {{ . }}.{{ end }}
            {{- with $why.evidence }} {{ . }}{{ end }}{{ with $why.advice }} {{ . }}{{ end }}{{ end }}
            {{- with query (print "tokenpulse_target_info" $own) }}{{ $info := (first .).Labels }}
            {{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}
            {{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}
          server: &slow_server >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_incident_info{condition='slow'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | label "server_url" }}{{ end }}
          since: &slow_since >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_condition_start_timestamp_seconds{condition='slow'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | value | humanizeTimestamp | reReplaceAll "([.][0-9]+)? [+]0000" "" }}{{ end }}
          incident: &slow_incident >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_incident_info{condition='slow'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | label "incident_url" }}{{ end }}
          users: *who_is_hurt
          action: "Look for a recent rollout, and check the node's GPUs and CPU. Move traffic off a replica that alone is slow."
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #tokenthroughputdrop
          dashboard: *overview

      - alert: TokenThroughputDegraded
        expr: |
          max without (condition) (last_over_time(condition:tokenpulse_alert:severity{condition="slow"}[4m])) == 1
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: warning
        annotations:
          summary: "Generation is slower than usual"
          description: *slow_description
          server: *slow_server
          since: *slow_since
          incident: *slow_incident
          users: *who_is_hurt
          action: "Look for a recent rollout, and check the node's GPUs and CPU. Move traffic off a replica that alone is slow."
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #tokenthroughputdegraded
          dashboard: *overview

      - alert: ReplicaSlow
        expr: |
          (
            max without (condition) (last_over_time(condition:tokenpulse_alert:severity{condition="replica_slow"}[4m])) > 0
            or replica:tokenpulse_slow:severity
          ) == 2
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: critical
        annotations:
          summary: "It is slower than the other replicas"
          description: &replica_slow_description >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- $speed := print "last_over_time(replica:tokenpulse_unloaded_speed:tokens_per_second" $own "[35m])" -}}
            {{- $best := "max_over_time(job:tokenpulse_unloaded_speed:sustained[1d])" -}}
            {{- $peers := "target" }}{{ if $labels.watched_fleet }}{{ $peers = "watched_fleet" }}{{ end -}}
            {{- $held := "last_over_time(condition:tokenpulse_alert:severity{condition='replica_slow'}[4m]) > 0" -}}
            {{- if query (print $held " and on (job, instance, target) last_over_time(tokenpulse_level" $own "[5m])") -}}
            {{ $labels.target }} ({{ $labels.instance }}) is slower than the other replicas that its sidecar watches.
            {{- with query (print "100 * tokenpulse_peer_speed_ratio" $own) }} At a like load it has {{ first . | value | printf "%.0f%%" }} of their speed.{{ end }}
            {{- else -}}
            {{ $labels.target }} ({{ $labels.instance }}) is slower than this model has been in the last day.
            {{- with query $speed }} Without load a request gets {{ first . | value | printf "%.1f" }} tokens/s.{{ end }}
            {{- with query (print $best " and on (job, " $peers ", served_model) " $speed) }}
            Peers or predecessors got {{ first . | value | printf "%.1f" }} tokens/s.{{ end }}
            {{- if not (query (print "tokenpulse_unloaded_speed_tokens_per_second" $own)) }}
            That is its last known speed, and no replacement has proved faster yet.{{ end }}{{ end }}
            {{- with query (print "tokenpulse_condition_recovering_timestamp_seconds{condition='replica_slow'} and on (job, instance, target) tokenpulse_level" $own) }} It is recovering.{{ end }}
            {{- with query (print "tokenpulse_cause_info{condition='replica_slow'} and on (job, instance, target) tokenpulse_level" $own) }}{{ $why := (first .).Labels }}
            {{- with $why.cause }} Likely cause: {{ . }}.{{ end }}
            {{- with $why.evidence }} {{ . }}{{ end }}{{ with $why.advice }} {{ . }}{{ end }}{{ end }}
            {{- with query (print "tokenpulse_target_info" $own) }}{{ $info := (first .).Labels }}
            {{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}
            {{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}
          server: &replica_slow_server >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_incident_info{condition='replica_slow'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | label "server_url" }}{{ end }}
          since: &replica_slow_since >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_condition_start_timestamp_seconds{condition='replica_slow'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | value | humanizeTimestamp | reReplaceAll "([.][0-9]+)? [+]0000" "" }}{{ end }}
          incident: &replica_slow_incident >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_incident_info{condition='replica_slow'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | label "incident_url" }}{{ end }}
          users: *who_is_hurt
          action: "Move traffic off the replica, and check its node. If it is of a new rollout, roll that back."
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #replicaslow
          dashboard: *overview

      - alert: ReplicaSlow
        expr: |
          (
            max without (condition) (last_over_time(condition:tokenpulse_alert:severity{condition="replica_slow"}[4m])) > 0
            or replica:tokenpulse_slow:severity
          ) == 1
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: warning
        annotations:
          summary: "It is slower than the other replicas"
          description: *replica_slow_description
          server: *replica_slow_server
          since: *replica_slow_since
          incident: *replica_slow_incident
          users: *who_is_hurt
          action: "Move traffic off the replica, and check its node. If it is of a new rollout, roll that back."
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #replicaslow
          dashboard: *overview

      - alert: FirstTokenSlow
        expr: |
          max without (condition) (last_over_time(condition:tokenpulse_alert:severity{condition="first_token_slow"}[4m])) == 2
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: critical
        annotations:
          summary: "First tokens are late"
          description: &first_token_slow_description >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            First tokens of {{ $labels.target }} ({{ $labels.instance }}) are late, and neither the queue nor the size of the prompts explains it.
            {{- with query (print "tokenpulse_first_token_seconds" $own) }} A first token takes {{ first . | value | humanizeDuration }}.{{ end }}
            {{- with query (print "tokenpulse_expected_first_token_seconds" $own) }} Usual is {{ first . | value | humanizeDuration }}.{{ end }}
            {{- with query (print "tokenpulse_condition_recovering_timestamp_seconds{condition='first_token_slow'} and on (job, instance, target) tokenpulse_level" $own) }} It is recovering.{{ end }}
            {{- with query (print "tokenpulse_cause_info{condition='first_token_slow'} and on (job, instance, target) tokenpulse_level" $own) }}{{ $why := (first .).Labels }}
            {{- with $why.cause }} Likely cause: {{ . }}.{{ end }}
            {{- with $why.evidence }} {{ . }}{{ end }}{{ with $why.advice }} {{ . }}{{ end }}{{ end }}
            {{- with query (print "tokenpulse_target_info" $own) }}{{ $info := (first .).Labels }}
            {{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}
            {{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}
          server: &first_token_slow_server >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_incident_info{condition='first_token_slow'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | label "server_url" }}{{ end }}
          since: &first_token_slow_since >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_condition_start_timestamp_seconds{condition='first_token_slow'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | value | humanizeTimestamp | reReplaceAll "([.][0-9]+)? [+]0000" "" }}{{ end }}
          incident: &first_token_slow_incident >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_incident_info{condition='first_token_slow'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | label "incident_url" }}{{ end }}
          users: *who_is_hurt
          action: "Look for a recent rollout or a fall in prefix cache hits, and check the CPU that tokenizes."
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #firsttokenslow
          dashboard: *overview

      - alert: FirstTokenSlow
        expr: |
          max without (condition) (last_over_time(condition:tokenpulse_alert:severity{condition="first_token_slow"}[4m])) == 1
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: warning
        annotations:
          summary: "First tokens are late"
          description: *first_token_slow_description
          server: *first_token_slow_server
          since: *first_token_slow_since
          incident: *first_token_slow_incident
          users: *who_is_hurt
          action: "Look for a recent rollout or a fall in prefix cache hits, and check the CPU that tokenizes."
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #firsttokenslow
          dashboard: *overview

      - alert: ServerOverloaded
        expr: |
          max without (condition) (last_over_time(condition:tokenpulse_alert:severity{condition="overloaded"}[4m])) == 2
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: critical
        annotations:
          summary: "Users are kept waiting"
          description: &overloaded_description >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            Requests to {{ $labels.target }} ({{ $labels.instance }}) wait or are refused as overloaded.
            {{- with query (print "100 * tokenpulse_load_ratio" $own) }} The load is {{ first . | value | printf "%.0f%%" }} of what it can carry.{{ end }}
            {{- with query (print "tokenpulse_queue_wait_seconds" $own) }} Requests wait {{ first . | value | humanizeDuration }}.{{ end }}
            {{- with query (print "tokenpulse_prompt_size_tokens" $own) }} Prompts average {{ first . | value | printf "%.0f" }} tokens.{{ end }}
            {{- with query (print "100 * tokenpulse_probe_failure_ratio" $own) }} Of recent probes {{ first . | value | printf "%.0f%%" }} failed, mostly as {{ first . | label "outcome" }}.{{ end }}
            {{- with query (print "tokenpulse_condition_recovering_timestamp_seconds{condition='overloaded'} and on (job, instance, target) tokenpulse_level" $own) }} It is recovering.{{ end }}
            {{- with query (print "tokenpulse_cause_info{condition='overloaded'} and on (job, instance, target) tokenpulse_level" $own) }}{{ $why := (first .).Labels }}
            {{- with $why.cause }} Likely cause: {{ . }}.{{ end }}
            {{- with $why.evidence }} {{ . }}{{ end }}{{ with $why.advice }} {{ . }}{{ end }}{{ end }}
            {{- with query (print "tokenpulse_target_info" $own) }}{{ $info := (first .).Labels }}
            {{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}
            {{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}
          server: &overloaded_server >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_incident_info{condition='overloaded'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | label "server_url" }}{{ end }}
          since: &overloaded_since >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_condition_start_timestamp_seconds{condition='overloaded'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | value | humanizeTimestamp | reReplaceAll "([.][0-9]+)? [+]0000" "" }}{{ end }}
          incident: &overloaded_incident >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_incident_info{condition='overloaded'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | label "incident_url" }}{{ end }}
          users: *who_is_hurt
          action: "Add replicas, or limit the client that surged. Do not restart the server."
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #serveroverloaded
          dashboard: *overview

      - alert: OutsideLatencyHigh
        expr: |
          max without (condition) (last_over_time(condition:tokenpulse_alert:severity{condition="path_slow"}[4m])) == 2
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: critical
        annotations:
          summary: "The path to the server is slow"
          description: &path_slow_description >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            Time is lost on the way to {{ $labels.target }} ({{ $labels.instance }}).
            {{- with query (print "tokenpulse_outside_seconds" $own) }} Probes spend {{ first . | value | humanizeDuration }} outside the server.{{ end }}
            {{- with query (print "tokenpulse_condition_recovering_timestamp_seconds{condition='path_slow'} and on (job, instance, target) tokenpulse_level" $own) }} It is recovering.{{ end }}
            {{- with query (print "tokenpulse_cause_info{condition='path_slow'} and on (job, instance, target) tokenpulse_level" $own) }}{{ $why := (first .).Labels }}
            {{- with $why.cause }} Likely cause: {{ . }}.{{ end }}
            {{- with $why.evidence }} {{ . }}{{ end }}{{ with $why.advice }} {{ . }}{{ end }}{{ end }}
            {{- with query (print "tokenpulse_target_info" $own) }}{{ $info := (first .).Labels }}
            {{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}
            {{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}
          server: &path_slow_server >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_incident_info{condition='path_slow'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | label "server_url" }}{{ end }}
          since: &path_slow_since >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_condition_start_timestamp_seconds{condition='path_slow'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | value | humanizeTimestamp | reReplaceAll "([.][0-9]+)? [+]0000" "" }}{{ end }}
          incident: &path_slow_incident >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_incident_info{condition='path_slow'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | label "incident_url" }}{{ end }}
          users: *who_is_hurt
          action: "Check the gateway, the proxy and the network. Restarting the server will not help."
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #outsidelatencyhigh
          dashboard: *overview

      - alert: OutsideLatencyHigh
        expr: |
          max without (condition) (last_over_time(condition:tokenpulse_alert:severity{condition="path_slow"}[4m])) == 1
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: warning
        annotations:
          summary: "The path to the server is slow"
          description: *path_slow_description
          server: *path_slow_server
          since: *path_slow_since
          incident: *path_slow_incident
          users: *who_is_hurt
          action: "Check the gateway, the proxy and the network. Restarting the server will not help."
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #outsidelatencyhigh
          dashboard: *overview

      - alert: StreamsBuffered
        expr: |
          max without (condition) (last_over_time(condition:tokenpulse_alert:severity{condition="buffered"}[4m])) == 1
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: warning
        annotations:
          summary: "Streams arrive in lumps"
          description: &buffered_description >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            Something between the sidecar and {{ $labels.target }} ({{ $labels.instance }}) holds tokens back.
            {{- with query (print "tokenpulse_condition_recovering_timestamp_seconds{condition='buffered'} and on (job, instance, target) tokenpulse_level" $own) }} It is recovering.{{ end }}
            {{- with query (print "tokenpulse_cause_info{condition='buffered'} and on (job, instance, target) tokenpulse_level" $own) }}{{ $why := (first .).Labels }}
            {{- with $why.cause }} Likely cause: {{ . }}.{{ end }}
            {{- with $why.evidence }} {{ . }}{{ end }}{{ with $why.advice }} {{ . }}{{ end }}{{ end }}
            {{- with query (print "tokenpulse_target_info" $own) }}{{ $info := (first .).Labels }}
            {{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}
            {{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}
          server: &buffered_server >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_incident_info{condition='buffered'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | label "server_url" }}{{ end }}
          since: &buffered_since >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_condition_start_timestamp_seconds{condition='buffered'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | value | humanizeTimestamp | reReplaceAll "([.][0-9]+)? [+]0000" "" }}{{ end }}
          incident: &buffered_incident >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- with query (print "tokenpulse_incident_info{condition='buffered'} and on (job, instance, target) tokenpulse_level" $own) }}{{ first . | label "incident_url" }}{{ end }}
          users: *who_is_hurt
          action: "Turn off buffering and compression for event streams in the ingress, mesh or gateway."
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #streamsbuffered
          dashboard: *overview
