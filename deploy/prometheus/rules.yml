# Recording rules for tokenpulse. alerts.yml reads them, and docs/guides/grafana.md explains them.
#
# The sidecar judges. These rules add only what it cannot know: your thresholds, what held before it restarted, the
# replicas of other sidecars, and burn rates. No rule depends on its own result, so they work in any order. Keep a group
# to 20 rules, which is Mimir's default limit.
#
# A name that ends in `:bool` is 1 or 0. One that ends in `:severity` is 2 for a page, 1 for a warning and 0 for neither.
# Both are absent while undecided, so their last value is the one that stands.
#
# Replicas either share a `target` and differ in `instance`, or have a `target` each and share a `watched_fleet`.
# That label is not called `fleet`, because many setups add one of that name when they scrape.
groups:
  # This is the only group that is meant to be edited. At these values, the alerts are the sidecar's verdict.
  - name: tokenpulse-settings
    interval: 15s
    rules:
      # Alerts link to these addresses. Write them without a final slash.
      - record: setting:tokenpulse_links:info
        expr: vector(1)
        labels:
          grafana: http://localhost:3000
          runbook: http://localhost:10108/runbook
      # A slowdown pages below this share of the usual speed, and goes on paging until it is back at the next share.
      - record: threshold:tokenpulse_slow:ratio
        expr: vector(0.75)
      - record: threshold:tokenpulse_recovered:ratio
        expr: vector(0.85)
      # A stream below this many tokens/s pages whatever the history and the load. 0 is off.
      # To give one target or fleet its own floor, repeat the rule with `labels: {target: NAME}`.
      - record: threshold:tokenpulse_floor:tokens_per_second
        expr: vector(0)
      # These limit the mean time in the server's queue, and the mean time outside the server.
      - record: threshold:tokenpulse_queue:seconds
        expr: vector(1)
      - record: threshold:tokenpulse_outside:seconds
        expr: vector(0.25)
      # Probes page when this share of them fails.
      - record: threshold:tokenpulse_failing:ratio
        expr: vector(0.25)
      # A server beside a fresh sidecar may take this long to load its model.
      - record: threshold:tokenpulse_startup:seconds
        expr: vector(900)
      # An objective alerts only once this many events have missed it, however few events there were.
      - record: threshold:tokenpulse_bad_events:count
        expr: vector(10)

  - name: tokenpulse-conditions
    interval: 15s
    rules:
      - record: target:tokenpulse_speed_over_floor:ratio
        expr: |
          tokenpulse_speed_tokens_per_second
          / on (target) group_left () (max by (target) (threshold:tokenpulse_floor:tokens_per_second{target!=""}) > 0)
          or (
            (
              tokenpulse_speed_tokens_per_second
              / on (watched_fleet) group_left () (
                max by (watched_fleet) (
                  label_replace(threshold:tokenpulse_floor:tokens_per_second{target!=""}, "watched_fleet", "$1", "target", "(.+)")
                ) > 0
              )
              or (
                tokenpulse_speed_tokens_per_second
                / on () group_left () (max(threshold:tokenpulse_floor:tokens_per_second{target=""}) > 0)
                unless on (watched_fleet)
                label_replace(threshold:tokenpulse_floor:tokens_per_second{target!=""}, "watched_fleet", "$1", "target", "(.+)")
              )
            )
            unless on (target) threshold:tokenpulse_floor:tokens_per_second{target!=""}
          )
      # This opens after 90 seconds below the floor, and closes 10% above it.
      - record: target:tokenpulse_below_floor:bool
        expr: |
          (target:tokenpulse_speed_over_floor:ratio >= 1.1) * 0
          or group without () (
            max_over_time(target:tokenpulse_speed_over_floor:ratio[90s]) < 1
            and target:tokenpulse_speed_over_floor:ratio offset 75s
          )

      # These two remember an outage for the sidecar that comes next. They are undecided while the server may be loading.
      - record: target:tokenpulse_down:bool
        expr: |
          max without (condition) (tokenpulse_condition{condition=~"probes_failing|stalled"})
          unless (
            tokenpulse_server_starting == 1
            unless time() - tokenpulse_start_time_seconds >= scalar(max(threshold:tokenpulse_startup:seconds))
          )
          or (tokenpulse_ok == 1) * 0
      - record: job:tokenpulse_down:bool
        expr: |
          min by (job, target) (target:tokenpulse_down:bool{watched_fleet=""})
          or min by (job, watched_fleet) (target:tokenpulse_down:bool{watched_fleet!=""})

      # The first clause that applies decides. Those that name a threshold apply only once it differs from the
      # sidecar's own limit, which is the number beside it.
      - record: condition:tokenpulse_alert:severity
        expr: |
          # Speed: the floor, a stricter share, and a laxer one. No share excuses a stream under 1 token/s.
          2 * group without () (
            tokenpulse_condition_level{condition="slow"}
            and ignoring (condition) last_over_time(target:tokenpulse_below_floor:bool[1d]) == 1
            and ignoring (condition) present_over_time(target:tokenpulse_speed_over_floor:ratio[4m])
            or tokenpulse_condition{condition="slow"} == 1
            and ignoring (condition) (
              last_over_time(tokenpulse_speed_ratio[5m]) < scalar(max(threshold:tokenpulse_slow:ratio))
              or last_over_time(tokenpulse_speed_ratio[5m]) < scalar(max(threshold:tokenpulse_recovered:ratio))
              and tokenpulse_lowest_speed_ratio < scalar(max(threshold:tokenpulse_slow:ratio))
            )
            and on () (max(threshold:tokenpulse_slow:ratio) > 0.75 or max(threshold:tokenpulse_recovered:ratio) > 0.85)
          )
          or group without () (
            tokenpulse_condition{condition="slow"} == 1
            and ignoring (condition) (
              tokenpulse_lowest_speed_ratio >= scalar(max(threshold:tokenpulse_slow:ratio))
              or last_over_time(tokenpulse_speed_ratio[5m]) >= scalar(max(threshold:tokenpulse_recovered:ratio))
            )
            and on () (max(threshold:tokenpulse_slow:ratio) < 0.75 or max(threshold:tokenpulse_recovered:ratio) < 0.85)
            unless ignoring (condition) last_over_time(tokenpulse_speed_tokens_per_second[5m]) < 1
          )

          # A server gets no time to load if it was down before, or if it replaces one that was and no peer works.
          # Then come a shorter time to load, and a lower share of failing probes that has lasted.
          or 2 * group without () (
            tokenpulse_condition_level{condition="probes_failing"} >= 3
            and ignoring (condition) tokenpulse_server_starting == 1
            and ignoring (condition) (
              last_over_time(target:tokenpulse_down:bool[1h]) == 1
              or (tokenpulse_server_starting and on (job, target) last_over_time(job:tokenpulse_down:bool[1h]) == 1)
              or (tokenpulse_server_starting{watched_fleet!=""} and on (job, watched_fleet) last_over_time(job:tokenpulse_down:bool[1h]) == 1)
            )
            or tokenpulse_condition{condition="probes_failing"} == 1
            and ignoring (condition) tokenpulse_server_starting == 1
            and ignoring (condition) time() - tokenpulse_start_time_seconds >= scalar(max(threshold:tokenpulse_startup:seconds < 900))
            or tokenpulse_condition_level{condition="probes_failing"}
            and ignoring (condition) last_over_time((
              max without (outcome) (tokenpulse_probe_failure_ratio)
              and ignoring (outcome) tokenpulse_probe_failure_ratio offset 2m
              unless tokenpulse_server_starting == 1
            )[3m:15s]) >= scalar(max(threshold:tokenpulse_failing:ratio < 0.25))
          )

          # A longer time to load, a higher share of failing probes, and more time outside the server.
          or 0 * group without () (
            tokenpulse_condition{condition="probes_failing"} == 1
            and ignoring (condition) (
              tokenpulse_server_starting == 1
              and time() - tokenpulse_start_time_seconds < scalar(max(threshold:tokenpulse_startup:seconds > 900))
              or max without (outcome) (last_over_time(tokenpulse_probe_failure_ratio[5m]))
              < scalar(max(threshold:tokenpulse_failing:ratio > 0.25))
            )
            or tokenpulse_condition{condition="path_slow"} == 1
            and ignoring (condition) avg_over_time(tokenpulse_outside_seconds[2m]) < scalar(max(threshold:tokenpulse_outside:seconds > 0.25))
          )

          # This is the sidecar's verdict.
          or 2 * group without (alert, severity, cause) (tokenpulse_alert{severity="page"})
          or group without (alert, severity, cause) (tokenpulse_alert)

          # Less time outside the server warns once it has lasted.
          or group without () (
            tokenpulse_condition_level{condition="path_slow"}
            and ignoring (condition) min_over_time(tokenpulse_outside_seconds[2m]) > scalar(max(threshold:tokenpulse_outside:seconds < 0.25))
            and ignoring (condition) tokenpulse_outside_seconds offset 2m
          )

          # A sidecar that has restarted without its state needs minutes to see a fault again, so it gives no all-clear yet.
          or 0 * tokenpulse_condition_level unless ignoring (condition) changes(tokenpulse_start_time_seconds[4m]) > 0

      # A target named NAME-path reaches the server of NAME another way, so it is quiet while NAME pages.
      # Alertmanager cannot do this, because it cannot match one name with another.
      - record: target:tokenpulse_path_explained:present
        expr: |
          label_replace(
            group by (job, instance, target) (last_over_time(condition:tokenpulse_alert:severity[4m]) == 2),
            "target", "$1-path", "target", "(.+)"
          )

      # These two say what was there before it went. A load test has no verdict, and so is left out.
      # A fleet's replicas come and go, so here the fleet stands for them.
      - record: target:tokenpulse_judged:present
        expr: |
          group without () (tokenpulse_level{watched_fleet=""})
          or label_replace(group without (target, pod, node) (tokenpulse_level{watched_fleet!=""}), "target", "$1", "watched_fleet", "(.+)")
      - record: instance:tokenpulse_has_tap:bool
        expr: group by (job, instance) (tokenpulse_tap_open_requests) or 0 * group by (job, instance) (tokenpulse_level)

  # These compare a replica with its peers and predecessors, which no one sidecar can see.
  - name: tokenpulse-replicas
    interval: 15s
    rules:
      # Prometheus renames the sidecar's label to `exported_model` if the scrape target has a `model` of its own.
      - record: target:tokenpulse_model:info
        expr: |
          topk by (job, instance, target) (
            1,
            group by (job, instance, target, served_model) (
              label_replace(
                label_replace(tokenpulse_target_info, "served_model", "$1", "model", "(.+)"),
                "served_model", "$1", "exported_model", "(.+)"
              )
            )
          )
      - record: replica:tokenpulse_unloaded_speed:tokens_per_second
        expr: |
          tokenpulse_unloaded_speed_tokens_per_second
          * on (job, instance, target) group_left (served_model)
          topk by (job, instance, target) (1, target:tokenpulse_model:info)
          or (tokenpulse_unloaded_speed_tokens_per_second unless on (job, instance, target) tokenpulse_target_info)
      # This is the best speed that any replica keeps up. A lower quartile ignores lucky minutes.
      - record: job:tokenpulse_unloaded_speed:sustained
        expr: |
          max by (job, target, served_model) (
            quantile_over_time(0.25, replica:tokenpulse_unloaded_speed:tokens_per_second{watched_fleet=""}[15m])
            and replica:tokenpulse_unloaded_speed:tokens_per_second
            and replica:tokenpulse_unloaded_speed:tokens_per_second offset 5m
          )
          or max by (job, watched_fleet, served_model) (
            quantile_over_time(0.25, replica:tokenpulse_unloaded_speed:tokens_per_second{watched_fleet!=""}[15m])
            and replica:tokenpulse_unloaded_speed:tokens_per_second
            and replica:tokenpulse_unloaded_speed:tokens_per_second offset 5m
          )
      - record: replica:tokenpulse_unloaded_speed:ratio
        expr: |
          replica:tokenpulse_unloaded_speed:tokens_per_second
          / on (job, target, served_model) group_left ()
          max by (job, target, served_model) (max_over_time(job:tokenpulse_unloaded_speed:sustained[1d]))
          or replica:tokenpulse_unloaded_speed:tokens_per_second{watched_fleet!=""}
          / on (job, watched_fleet, served_model) group_left ()
          max by (job, watched_fleet, served_model) (max_over_time(job:tokenpulse_unloaded_speed:sustained[1d]))
      # This is the present time for a slow replica, and 0 for any other that has been compared for 2 minutes.
      # A replica that falls behind the peers in its own sidecar is left to that sidecar.
      - record: replica:tokenpulse_slow:timestamp
        expr: |
          (
            time() * group without () (
              (
                replica:tokenpulse_unloaded_speed:ratio < scalar(max(threshold:tokenpulse_recovered:ratio))
                and quantile_over_time(0.5, replica:tokenpulse_unloaded_speed:ratio[5m])
                  < scalar(max(threshold:tokenpulse_slow:ratio))
                or replica:tokenpulse_unloaded_speed:ratio < scalar(max(threshold:tokenpulse_slow:ratio))
                and ignoring (served_model, condition) condition:tokenpulse_alert:severity{condition="slow"} == 2
              )
              unless ignoring (served_model)
                min_over_time(tokenpulse_peer_speed_ratio[5m]) < scalar(max(threshold:tokenpulse_recovered:ratio))
            )
            or 0 * replica:tokenpulse_unloaded_speed:ratio
          )
          and replica:tokenpulse_unloaded_speed:ratio offset 2m
      # This is the present time while every replica has been compared, and absent while a new one has not.
      - record: job:tokenpulse_all_compared:timestamp
        expr: |
          time() * group by (job, target) (replica:tokenpulse_slow:timestamp{watched_fleet=""})
          unless on (job, target) (
            tokenpulse_level
            unless on (job, instance, target) replica:tokenpulse_slow:timestamp offset 1m
          )
          or time() * group by (job, watched_fleet) (replica:tokenpulse_slow:timestamp{watched_fleet!=""})
          unless on (job, watched_fleet) (
            tokenpulse_level
            unless on (job, instance, target) replica:tokenpulse_slow:timestamp offset 1m
          )
      # A slow replica pages for its sidecar's first day, or if its own slowdown has just paged. Otherwise it warns.
      # One that has gone still counts until all that follow it are compared, and for at most 30 minutes. Its replacement
      # has 180 seconds to appear. It ends at once if only other models are served now.
      # While a replica's own slowdown accounts for the gap, the sidecar's alert for that is the only one. Once a
      # person has accepted its speed, it is left out until the earlier speed is forgotten, which takes just over a day.
      - record: replica:tokenpulse_slow:severity
        expr: |
          group without (served_model) (
            (
              last_over_time(replica:tokenpulse_slow:timestamp[30m]) > 0
              and on (job, target, served_model) target:tokenpulse_model:info
              or last_over_time(replica:tokenpulse_slow:timestamp[30m]) > 0
              unless on (job, target) target:tokenpulse_model:info{served_model!=""}
            )
            unless (
              last_over_time(replica:tokenpulse_slow:timestamp[30m]) + 180
              < on (job, target) group_left ()
              max by (job, target) (last_over_time(job:tokenpulse_all_compared:timestamp[30m]))
            )
            unless (
              last_over_time(replica:tokenpulse_slow:timestamp{watched_fleet!=""}[30m]) + 180
              < on (job, watched_fleet) group_left ()
              max by (job, watched_fleet) (last_over_time(job:tokenpulse_all_compared:timestamp[30m]))
            )
          )
          * (
            2 * group without (condition) (max_over_time(condition:tokenpulse_alert:severity{condition="slow"}[30m]) == 2)
            or 1 + (time() - last_over_time(tokenpulse_start_time_seconds[35m]) < bool 86400)
          )
          unless ignoring (condition) (
            max_over_time(tokenpulse_condition{condition="slow"}[3m]) == 1
            unless ignoring (condition, served_model)
              replica:tokenpulse_unloaded_speed:ratio / ignoring (served_model) group_left () min_over_time(tokenpulse_speed_ratio[5m])
              < scalar(max(threshold:tokenpulse_slow:ratio))
          )
          unless 0 <= time() - last_over_time(tokenpulse_accepted_timestamp_seconds[35m]) < 90000
          unless on (job, target) label_replace(
            group by (job, target) (replica:tokenpulse_slow:timestamp > 0), "target", "$1-path", "target", "(.+)"
          )

  # An objective belongs to a service, so these add up its replicas, past and present, and all sources of events.
  # A fleet's name becomes the `target`. Until they are added up, `label_join` keeps its replicas apart in `instance`.
  - name: tokenpulse-objectives
    interval: 15s
    rules:
      # This is the share of events that may be bad. It outlasts a silent sidecar by 4 minutes.
      - record: job:tokenpulse_objective_budget:ratio
        expr: |
          1 - max without (instance, pod, node, source) (label_replace(label_join(
            last_over_time(tokenpulse_objective_target_ratio[4m]),
            "instance", "/", "instance", "target"), "target", "$1", "watched_fleet", "(.+)"))
      # Each window counts all events, and the bad ones. Every page needs this first window, so leaving out a server
      # that loads its model keeps its probes from paging.
      - record: job:tokenpulse_objective_events:increase
        expr: |
          sum without (instance, pod, node, source) (label_replace(label_join(
            (
              label_replace(increase(tokenpulse_objective_events_total[2m]), "result", "any", "", "")
              or label_replace(
                increase(tokenpulse_objective_events_total[2m]) - increase(tokenpulse_objective_good_total[2m]), "result", "bad", "", "")
            )
            unless on (job, instance, target) (
              max_over_time(tokenpulse_server_starting[3m]) == 1
              unless time() - tokenpulse_start_time_seconds >= scalar(max(threshold:tokenpulse_startup:seconds)) + 180
            ),
            "instance", "/", "instance", "target"), "target", "$1", "watched_fleet", "(.+)"))
        labels: {window: 2m}
      - record: job:tokenpulse_objective_events:increase
        expr: |
          sum without (instance, pod, node, source) (label_replace(label_join(
            label_replace(increase(tokenpulse_objective_events_total[5m]), "result", "any", "", "")
            or label_replace(
              increase(tokenpulse_objective_events_total[5m]) - increase(tokenpulse_objective_good_total[5m]), "result", "bad", "", ""),
            "instance", "/", "instance", "target"), "target", "$1", "watched_fleet", "(.+)"))
        labels: {window: 5m}
      - record: job:tokenpulse_objective_events:increase
        expr: |
          sum without (instance, pod, node, source) (label_replace(label_join(
            label_replace(increase(tokenpulse_objective_events_total[30m]), "result", "any", "", "")
            or label_replace(
              increase(tokenpulse_objective_events_total[30m]) - increase(tokenpulse_objective_good_total[30m]), "result", "bad", "", ""),
            "instance", "/", "instance", "target"), "target", "$1", "watched_fleet", "(.+)"))
        labels: {window: 30m}
      - record: job:tokenpulse_objective_events:increase
        expr: |
          sum without (instance, pod, node, source) (label_replace(label_join(
            label_replace(increase(tokenpulse_objective_events_total[1h]), "result", "any", "", "")
            or label_replace(
              increase(tokenpulse_objective_events_total[1h]) - increase(tokenpulse_objective_good_total[1h]), "result", "bad", "", ""),
            "instance", "/", "instance", "target"), "target", "$1", "watched_fleet", "(.+)"))
        labels: {window: 1h}
      # This is the share of a window for which the objective was watched.
      - record: job:tokenpulse_objective_covered:ratio
        expr: clamp_max(count_over_time(job:tokenpulse_objective_budget:ratio[1h:15s]) / 240, 1)
        labels: {window: 1h}
      # At a burn rate of 1 the budget lasts exactly. In a long window, time that was not watched counts as good.
      # Otherwise the first bad minute of a new service would pass for a bad hour.
      - record: job:tokenpulse_objective_burn:ratio
        expr: |
          (
            job:tokenpulse_objective_events:increase{result="bad", window=~"2m|5m|30m|2h"}
            or job:tokenpulse_objective_events:increase{result="bad"}
            * ignoring (result) group_left () job:tokenpulse_objective_covered:ratio
          )
          / ignoring (result) (job:tokenpulse_objective_events:increase{result="any"} > 0)
          / ignoring (window) group_left () job:tokenpulse_objective_budget:ratio
      # These are the burn rates that rest on enough bad events: three in a short window, the threshold in a long one.
      # `increase` extrapolates, and can make 2.5 out of two.
      - record: job:tokenpulse_objective_burn:proven
        expr: |
          job:tokenpulse_objective_burn:ratio
          and ignoring (result) (
            job:tokenpulse_objective_events:increase{result="bad", window=~"5m|30m|2h"} > 2.9
            or job:tokenpulse_objective_events:increase{result="bad", window=~"1h|6h|1d|3d"}
            >= scalar(max(threshold:tokenpulse_bad_events:count))
          )
      # A page opens when 2% of a 30-day budget went in an hour or 5% in 6 hours, and the burn goes on. The two windows
      # with a gap between them leave out a burst of under 2 minutes. On a server too quiet for three bad events in
      # 5 minutes, most events must be bad.
      # It closes at half the lower rate, or after 5 good minutes in which the last 30 would predict five bad events.
      - record: job:tokenpulse_objective_pages:bool
        expr: |
          group without (window) (
            (
              job:tokenpulse_objective_burn:proven{window="1h"} > 14.4
              and ignoring (window) job:tokenpulse_objective_burn:proven{window="5m"} > 14.4
              or job:tokenpulse_objective_burn:proven{window="6h"} > 6
              and ignoring (window) job:tokenpulse_objective_burn:proven{window="30m"} > 6
              and ignoring (window) (
                job:tokenpulse_objective_burn:proven{window="5m"} > 6
                or job:tokenpulse_objective_events:increase{result="bad", window="5m"}
                > ignoring (result) job:tokenpulse_objective_events:increase{result="any"} / 2
              )
            )
            and ignoring (window) job:tokenpulse_objective_burn:ratio{window="2m"} > 6
            and ignoring (window) job:tokenpulse_objective_burn:ratio{window="5m"} offset 4m > 6
          )
          or 0 * group without (window) (
            job:tokenpulse_objective_burn:ratio{window="30m"} < 3
            or job:tokenpulse_objective_burn:ratio{window="5m"} < 1
            and ignoring (window) (
              job:tokenpulse_objective_events:increase{result="bad", window="30m"}
              / ignoring (result) job:tokenpulse_objective_events:increase{result="any"}
              * ignoring (window, result) job:tokenpulse_objective_events:increase{result="any", window="5m"}
            ) >= 5
          )
      # A burn that comes and goes with the load would page at every peak. So its second page lasts until a quiet hour.
      - record: job:tokenpulse_objective_paging:present
        expr: |
          last_over_time(job:tokenpulse_objective_pages:bool[30m]) == 1
          or max_over_time(job:tokenpulse_objective_pages:bool[1h]) == 1
          and resets(job:tokenpulse_objective_pages:bool[3h]) >= 2
      # A ticket opens when 10% of the budget went in a day or in 3 days, and two recent half hours are over budget
      # too, so that one burst is not enough. It waits until the events that caused a page have left the later one.
      - record: job:tokenpulse_objective_warns:bool
        expr: |
          group without (window) (
            (
              job:tokenpulse_objective_burn:proven{window="1d"} > 3
              and ignoring (window) job:tokenpulse_objective_burn:proven{window="2h"} > 3
              or job:tokenpulse_objective_burn:proven{window="3d"} > 1
              and ignoring (window) job:tokenpulse_objective_burn:proven{window="6h"} > 1
              and ignoring (window) job:tokenpulse_objective_burn:proven{window="2h"} > 1
            )
            and ignoring (window) job:tokenpulse_objective_burn:proven{window="30m"} > 1
            and ignoring (window) job:tokenpulse_objective_burn:ratio{window="30m"} offset 35m > 1
            unless ignoring (window) max_over_time(job:tokenpulse_objective_pages:bool[35m]) == 1
          )
          or 0 * group without (window) (
            job:tokenpulse_objective_burn:ratio{window="6h"} < 0.8 or job:tokenpulse_objective_burn:ratio{window="2h"} < 0.2
          )

  # These windows are costly to read and slow to change.
  - name: tokenpulse-objectives-long
    interval: 1m
    rules:
      - record: job:tokenpulse_objective_events:increase
        expr: |
          sum without (instance, pod, node, source) (label_replace(label_join(
            label_replace(increase(tokenpulse_objective_events_total[2h]), "result", "any", "", "")
            or label_replace(
              increase(tokenpulse_objective_events_total[2h]) - increase(tokenpulse_objective_good_total[2h]), "result", "bad", "", ""),
            "instance", "/", "instance", "target"), "target", "$1", "watched_fleet", "(.+)"))
        labels: {window: 2h}
      - record: job:tokenpulse_objective_events:increase
        expr: |
          sum without (instance, pod, node, source) (label_replace(label_join(
            label_replace(increase(tokenpulse_objective_events_total[6h]), "result", "any", "", "")
            or label_replace(
              increase(tokenpulse_objective_events_total[6h]) - increase(tokenpulse_objective_good_total[6h]), "result", "bad", "", ""),
            "instance", "/", "instance", "target"), "target", "$1", "watched_fleet", "(.+)"))
        labels: {window: 6h}
      - record: job:tokenpulse_objective_events:increase
        expr: |
          sum without (instance, pod, node, source) (label_replace(label_join(
            label_replace(increase(tokenpulse_objective_events_total[1d]), "result", "any", "", "")
            or label_replace(
              increase(tokenpulse_objective_events_total[1d]) - increase(tokenpulse_objective_good_total[1d]), "result", "bad", "", ""),
            "instance", "/", "instance", "target"), "target", "$1", "watched_fleet", "(.+)"))
        labels: {window: 1d}
      - record: job:tokenpulse_objective_events:increase
        expr: |
          sum without (instance, pod, node, source) (label_replace(label_join(
            label_replace(increase(tokenpulse_objective_events_total[3d]), "result", "any", "", "")
            or label_replace(
              increase(tokenpulse_objective_events_total[3d]) - increase(tokenpulse_objective_good_total[3d]), "result", "bad", "", ""),
            "instance", "/", "instance", "target"), "target", "$1", "watched_fleet", "(.+)"))
        labels: {window: 3d}
      - record: job:tokenpulse_objective_covered:ratio
        expr: |
          clamp_max(
            label_replace(count_over_time(job:tokenpulse_objective_budget:ratio[6h:1m]) / 360, "window", "6h", "", "")
            or label_replace(count_over_time(job:tokenpulse_objective_budget:ratio[1d:2m]) / 720, "window", "1d", "", "")
            or label_replace(count_over_time(job:tokenpulse_objective_budget:ratio[3d:5m]) / 864, "window", "3d", "", ""),
            1
          )
