# Alerts for tokenpulse. They need rules.yml, whose first group has the thresholds and the addresses for links.
# critical is what users feel, and is meant to page; warning is a cause or a blind spot.
#
# The sidecar has already waited before it reports a condition, so those alerts have no `for`. They outlast a silent
# sidecar by 4 minutes. Values come from `query` and not from labels, because a changed label would resolve the alert.
groups:
  - name: tokenpulse-alerts
    interval: 15s
    rules:
      - alert: TokenThroughputDrop
        expr: |
          target:tokenpulse_slowdown_pages:bool == 1
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: critical
        annotations:
          summary: Token generation has slowed down
          description: &slowdown >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            Generation on {{ $labels.target }} ({{ $labels.instance }}) is slow.
            {{- with query (print "tokenpulse_speed_tokens_per_second" $own) }}
            A stream gets {{ first . | value | printf "%.1f" }} tokens/s.{{ end }}
            {{- with query (print "tokenpulse_expected_speed_tokens_per_second" $own) }}
            Usual at this load is {{ first . | value | printf "%.1f" }} tokens/s.{{ end }}
            {{- with query (print "100 * tokenpulse_speed_ratio" $own) }}
            The speed is {{ first . | value | printf "%.0f%%" }} of the usual one.{{ end }}
            {{- if query (print "target:tokenpulse_speed_over_floor:ratio" $own " < 1") }} It is below the floor.{{ end }}
            {{- with query (print "tokenpulse_target_info" $own) }}{{ $info := (first .).Labels }}
            {{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}
            {{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #tokenthroughputdrop
          dashboard: &overview >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "grafana" }}
            {{- else }}http://localhost:3000{{ end -}}
            /d/tokenpulse-overview?var-job={{ urlquery $labels.job }}
            {{- with $labels.instance }}&var-instance={{ urlquery . }}{{ end }}
            {{- if ne $labels.target $labels.watched_fleet }}&var-target={{ urlquery $labels.target }}{{ end }}

      - alert: TokenThroughputDegraded
        expr: |
          target:tokenpulse_slowdown_pages:bool == 0
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: warning
        annotations:
          summary: Token generation is somewhat slower than usual
          description: *slowdown
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #tokenthroughputdegraded
          dashboard: *overview

      - alert: FirstTokenSlow
        expr: |
          group without (condition) (
            tokenpulse_condition{condition="first_token_slow"} == 1
            or last_over_time(condition:tokenpulse_holds:bool{condition="first_token_slow"}[4m]) == 1
          )
          unless ignoring (condition) (
            time() - last_over_time(tokenpulse_condition_start_timestamp_seconds{condition="first_token_slow"}[5m])
            > scalar(max(threshold:tokenpulse_accept_after:seconds))
          )
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: critical
        annotations:
          summary: First tokens are late
          description: >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{ $labels.target }} ({{ $labels.instance }}) is slow to process prompts, and neither the queue
            nor their size explains it.
            {{- with query (print "tokenpulse_first_token_seconds" $own) }}
            A first token takes {{ first . | value | humanizeDuration }}.{{ end }}
            {{- with query (print "tokenpulse_expected_first_token_seconds" $own) }}
            Usual is {{ first . | value | humanizeDuration }}.{{ end }}
            {{- with query (print "tokenpulse_target_info" $own) }}{{ $info := (first .).Labels }}
            {{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}
            {{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #firsttokenslow
          dashboard: *overview

      - alert: GenerationStalled
        expr: |
          group without (condition) (
            tokenpulse_condition{condition="stalled"} == 1
            or last_over_time(condition:tokenpulse_holds:bool{condition="stalled"}[4m]) == 1
          )
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: critical
        annotations:
          summary: The server takes requests and generates nothing
          description: >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{ $labels.target }} ({{ $labels.instance }}) has requests open and makes no progress, for good or
            again and again.
            {{- with query (print "tokenpulse_server_requests_running" $own) }}
            Requests running: {{ first . | value }}.{{ end }}
            {{- with query (print "tokenpulse_server_requests_waiting" $own) }}
            Requests waiting: {{ first . | value }}.{{ end }}
            {{- with query (print "tokenpulse_target_info" $own) }}{{ $info := (first .).Labels }}
            {{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}
            {{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #generationstalled
          dashboard: *overview

      - alert: ServerOverloaded
        expr: |
          group without (condition) (
            tokenpulse_condition{condition="overloaded"} == 1
            or last_over_time(condition:tokenpulse_holds:bool{condition="overloaded"}[4m]) == 1
          )
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: critical
        annotations:
          summary: The server has more traffic than it can carry
          description: >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            Requests to {{ $labels.target }} ({{ $labels.instance }}) wait or are refused as overloaded.
            {{- with query (print "100 * tokenpulse_load_ratio" $own) }}
            The load is {{ first . | value | printf "%.0f%%" }} of what it can carry.{{ end }}
            {{- with query (print "tokenpulse_queue_wait_seconds" $own) }}
            Requests wait {{ first . | value | humanizeDuration }}.{{ end }}
            {{- with query (print "tokenpulse_prompt_size_tokens" $own) }}
            Prompts average {{ first . | value | printf "%.0f" }} tokens.{{ end }}
            {{- with query (print "100 * tokenpulse_probe_failure_ratio" $own) }}
            Of recent probes {{ first . | value | printf "%.0f%%" }} failed, mostly as {{ first . | label "outcome" }}.{{ end }}
            {{- with query (print "tokenpulse_target_info" $own) }}{{ $info := (first .).Labels }}
            {{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}
            {{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #serveroverloaded
          dashboard: *overview

      - alert: UserRequestsFailing
        expr: |
          group without (condition) (
            tokenpulse_condition{condition="errors"} == 1
            or last_over_time(condition:tokenpulse_holds:bool{condition="errors"}[4m]) == 1
          )
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: critical
        annotations:
          summary: Users' requests fail
          description: >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            Users' requests to {{ $labels.target }} ({{ $labels.instance }}) fail.
            {{- with query (print "100 * tokenpulse_user_failure_ratio" $own) }}
            Of the recent ones, on all routes or on the worst, {{ first . | value | printf "%.0f%%" }} failed,
            mostly as {{ first . | label "outcome" }}.{{ end }}
            {{- with query (print "tokenpulse_target_info" $own) }}{{ $info := (first .).Labels }}
            {{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}
            {{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #userrequestsfailing
          dashboard: *overview

      - alert: ProbesFailing
        expr: |
          target:tokenpulse_failing:present
          unless ignoring (condition) tokenpulse_condition{condition="stalled"} == 1
          unless present_over_time(target:tokenpulse_stalled:present[2m])
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: critical
        annotations:
          summary: Requests to the server fail
          description: >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            Probes of {{ $labels.target }} ({{ $labels.instance }}) fail.
            {{- with query (print "100 * tokenpulse_probe_failure_ratio" $own) }}
            Of the recent ones {{ first . | value | printf "%.0f%%" }} failed, mostly as {{ first . | label "outcome" }}.{{ end }}
            {{- if query (print "tokenpulse_server_starting" $own " == 1") }}
            The server has never answered this sidecar.{{ end }}
            {{- with query (print "tokenpulse_target_info" $own) }}{{ $info := (first .).Labels }}
            {{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}
            {{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #probesfailing
          dashboard: *overview

      - alert: StreamsBuffered
        expr: |
          group without (condition) (
            tokenpulse_condition{condition="buffered"} == 1
            or last_over_time(condition:tokenpulse_holds:bool{condition="buffered"}[4m]) == 1
          )
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: warning
        annotations:
          summary: Streams arrive in lumps
          description: >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            Something between the sidecar and {{ $labels.target }} ({{ $labels.instance }}) holds tokens back.
            {{- with query (print "tokenpulse_target_info" $own) }}{{ $info := (first .).Labels }}
            {{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}
            {{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #streamsbuffered
          dashboard: *overview

      # This ends if only other models are served now, and it leaves a replica's own drop to TokenThroughputDrop.
      - alert: ReplicaSlow
        expr: |
          group without (served_model) (
            replica:tokenpulse_slow:present and on (job, target, served_model) target:tokenpulse_model:info
            or (replica:tokenpulse_slow:present unless on (job, target) target:tokenpulse_model:info{served_model!=""})
          )
          unless (
            max without (condition) (max_over_time(tokenpulse_condition{condition="slow"}[3m])) == 1
            unless max_over_time(target:tokenpulse_slowdown_pages:bool[2m]) == 0
          )
          unless on (job, target) label_replace(
            group by (job, target) (replica:tokenpulse_slow:present), "target", "$1-path", "target", "(.+)"
          )
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        labels:
          severity: critical
        annotations:
          summary: A replica is slower than its peers or predecessors
          description: >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            {{- $speed := print "last_over_time(replica:tokenpulse_unloaded_speed:tokens_per_second" $own "[35m])" -}}
            {{- $best := "max_over_time(job:tokenpulse_unloaded_speed:sustained[1d])" -}}
            {{- $peers := "target" }}{{ if $labels.watched_fleet }}{{ $peers = "watched_fleet" }}{{ end -}}
            {{ $labels.target }} ({{ $labels.instance }}) is slower than this model has been in the last day.
            {{- with query $speed }} Without load a stream gets {{ first . | value | printf "%.1f" }} tokens/s.{{ end }}
            {{- with query (print $best " and on (job, " $peers ", served_model) " $speed) }}
            Peers or predecessors got {{ first . | value | printf "%.1f" }} tokens/s.{{ end }}
            {{- if not (query (print "tokenpulse_unloaded_speed_tokens_per_second" $own)) }}
            That is its last known speed, and no replacement has proved faster yet.{{ end }}
            {{- with query (print "tokenpulse_target_info" $own) }}{{ $info := (first .).Labels }}
            {{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}
            {{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #replicaslow
          dashboard: *overview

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
          dashboard: *overview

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

      # The next two wait for longer than the 2 minute window of their means, so one slow request never fires them.
      - alert: QueueTimeHigh
        expr: |
          (
            target:tokenpulse_queue_seconds:mean2m > scalar(max(threshold:tokenpulse_queue:seconds))
            or (min_over_time(tokenpulse_server_requests_waiting[1m]) >= 1 unless target:tokenpulse_queue_seconds:mean2m) * 0
          )
          and present_over_time(target:tokenpulse_watched:present[2m])
          unless target:tokenpulse_stalled:present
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

      - alert: OutsideLatencyHigh
        expr: |
          target:tokenpulse_outside_seconds:mean2m > scalar(max(threshold:tokenpulse_outside:seconds))
          unless on (job, instance, target) present_over_time(target:tokenpulse_path_explained:present[2m])
        for: 150s
        labels:
          severity: warning
        annotations:
          summary: The path to the server is slow
          description: >-
            {{- $own := printf "{job=%q,instance=%q,target=%q}" $labels.job $labels.instance $labels.target -}}
            Requests to {{ $labels.target }} ({{ $labels.instance }}) spend {{ $value | humanizeDuration }} outside
            the server.
            {{- with query (print "tokenpulse_target_info" $own) }}{{ $info := (first .).Labels }}
            {{- with or $info.exported_model $info.model }} Model: {{ . }}.{{ end }}
            {{- with or $info.exported_version $info.version }} Version: {{ . }}.{{ end }}{{ end }}
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #outsidelatencyhigh
          dashboard: *overview

      - alert: ServerMetricsUnavailable
        expr: |
          avg_over_time(tokenpulse_server_scrape_success[2m]) < 0.5
          and present_over_time(target:tokenpulse_watched:present[1m])
          unless present_over_time(target:tokenpulse_starting:present[1m])
          unless target:tokenpulse_failing:present
          unless target:tokenpulse_stalled:present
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

      # A sidecar that has never answered is known only by its job's name.
      - alert: SidecarDown
        expr: |
          (up == 0 and on (job, instance) instance:tokenpulse_sidecar:present) or up{job=~"(.*/)?tokenpulse"} == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Prometheus cannot reach the sidecar
          description: >-
            The sidecar at {{ $labels.instance }} does not answer, so nothing watches its targets.
          runbook: >-
            {{ with query "setting:tokenpulse_links:info" }}{{ first . | label "runbook" }}
            {{- else }}http://localhost:10108/runbook{{ end -}}
            #sidecardown
          dashboard: *detail
