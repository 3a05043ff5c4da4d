# Recording rules for tokenpulse. alerts.yml reads them, and docs/runbook.md explains them.
#
# Keep them in one group and in this order. A rule that names itself, or a rule below it, reads the
# previous evaluation: that is how a baseline stays frozen and an incident stays open.
groups:
  - name: tokenpulse-rules
    interval: 15s
    rules:
      # Thresholds. These are the only numbers meant to be edited.

      # Streams are slow below this share of their baseline, and have recovered at the next one.
      - record: threshold:tokenpulse_slow:ratio
        expr: vector(0.75)
      - record: threshold:tokenpulse_recovered:ratio
        expr: vector(0.85)
      # Tokens/s of one stream below which it is slow whatever the baseline and the load. 0 is off.
      # To give one target its own floor, repeat the rule with `labels: {target: NAME}`.
      - record: threshold:tokenpulse_floor:tokens_per_second
        expr: vector(0)
      # Load explains slow streams if total tokens/s rose to this multiple of its baseline,
      # or if requests queue and the total keeps the next share.
      - record: threshold:tokenpulse_load_rose:ratio
        expr: vector(1.25)
      - record: threshold:tokenpulse_load_holds:ratio
        expr: vector(0.9)
      # Mean time in the server's queue, and mean time outside the server.
      - record: threshold:tokenpulse_queue:seconds
        expr: vector(1)
      - record: threshold:tokenpulse_outside:seconds
        expr: vector(0.25)
      # Share of a probe's requests that fail.
      - record: threshold:tokenpulse_failing:ratio
        expr: vector(0.25)
      # How long streams are slow before it is a drop.
      - record: threshold:tokenpulse_confirm_after:seconds
        expr: vector(80)
      # How long a drop lasts before the slower speed becomes the baseline.
      - record: threshold:tokenpulse_accept_after:seconds
        expr: vector(86400)
      # How long a server beside a fresh sidecar may take to load its model.
      - record: threshold:tokenpulse_startup:seconds
        expr: vector(900)

      # What is being watched. A load test's own endpoint is not.

      - record: probe:tokenpulse_requests:total
        expr: tokenpulse_requests_total{probe!="bench", outcome!="cancelled"} > 0
      # Requests since the last evaluation.
      - record: probe:tokenpulse_requests:idelta
        expr: |
          (idelta(probe:tokenpulse_requests:total[5m]) >= 0 or probe:tokenpulse_requests:total)
          and probe:tokenpulse_requests:total
      - record: target:tokenpulse_watched:present
        expr: |
          group without (probe, mode, outcome) (
            tokenpulse_requests_total{probe!="bench", outcome="ok"}
            or probe:tokenpulse_requests:total
            or tokenpulse_time_per_output_token_seconds_count{probe!="bench"}
          )
          or (
            group without () (tokenpulse_server_scrape_success or tokenpulse_server_output_tokens_total)
            unless on (job, instance, target) tokenpulse_requests_total{probe="bench"}
          )
      # Remembers that an address is a sidecar for as long as it is down, whatever its job is called.
      - record: instance:tokenpulse_sidecar:present
        expr: |
          group without (target) (target:tokenpulse_watched:present)
          or (instance:tokenpulse_sidecar:present and on (job, instance) up == 0)

      # The speed of one stream. Each probe is a source with its own baseline. The server's live
      # counter over its running requests is one more, which has no probe label.

      - record: probe:tokenpulse_stream_tokens:total
        expr: |
          sum without (mode) (tokenpulse_time_per_output_token_seconds_count{probe!="bench"})
          or (tokenpulse_server_output_tokens_total and tokenpulse_server_output_tokens_live == 1)
      - record: probe:tokenpulse_stream_seconds:total
        expr: |
          sum without (mode) (tokenpulse_time_per_output_token_seconds_sum{probe!="bench"})
          or tokenpulse_server_running_seconds_total
      # What is new since the last evaluation. A rate over a window would smear one slow probe over many.
      # Running time is not counted across a failed scrape, though tokens are.
      - record: probe:tokenpulse_stream_seconds:idelta
        expr: |
          idelta(probe:tokenpulse_stream_seconds:total[3m]) > 0
          and idelta(probe:tokenpulse_stream_tokens:total[3m]) > 0
          and probe:tokenpulse_stream_seconds:total
          and probe:tokenpulse_stream_tokens:total
          unless min_over_time(tokenpulse_server_scrape_success[1m]) == 0
      - record: probe:tokenpulse_stream_tokens:idelta
        expr: idelta(probe:tokenpulse_stream_tokens:total[3m]) and probe:tokenpulse_stream_seconds:idelta
      - record: probe:tokenpulse_stream_speed:sample
        expr: probe:tokenpulse_stream_tokens:idelta / probe:tokenpulse_stream_seconds:idelta
      - record: target:tokenpulse_server_requests_running:avg2m
        expr: |
          rate(tokenpulse_server_running_seconds_total[2m])
          or avg_over_time(tokenpulse_server_requests_running[2m])
      # For a probe the median, so that one slow request does not move it. The server's batch size is sampled,
      # so its figure needs the mean, and with few requests running is mostly noise.
      - record: probe:tokenpulse_stream_speed:rate2m
        expr: |
          quantile_over_time(0.5, probe:tokenpulse_stream_speed:sample{probe!=""}[2m])
          or (
            sum_over_time(probe:tokenpulse_stream_tokens:idelta{probe=""}[2m])
            / sum_over_time(probe:tokenpulse_stream_seconds:idelta{probe=""}[2m])
            and target:tokenpulse_server_requests_running:avg2m >= 1.5
          )
      # Probes decide while they give a speed.
      - record: probe:tokenpulse_stream_speed:deciding
        expr: |
          probe:tokenpulse_stream_speed:rate2m{probe!=""}
          or ignoring (probe) probe:tokenpulse_stream_speed:rate2m
      - record: target:tokenpulse_stream_speed:rate2m
        expr: avg without (probe) (probe:tokenpulse_stream_speed:deciding)

      # The server's load.

      # A counter that moves only at finish gets a long window, so that a jump is not a peak.
      - record: target:tokenpulse_server_output_tokens:rate
        expr: |
          (rate(tokenpulse_server_output_tokens_total[2m]) and tokenpulse_server_output_tokens_live == 1)
          or (rate(tokenpulse_server_output_tokens_total[5m]) and tokenpulse_server_output_tokens_total)
      # That window is too slow to explain a slowdown, so such a server's load is its batch size times the
      # speed of a stream. It is at least our probes' tokens, which the sampled batch size can miss.
      - record: target:tokenpulse_load:sample
        expr: |
          (rate(tokenpulse_server_running_seconds_total[30s]) or irate(tokenpulse_server_running_seconds_total[3m]))
          * max without (probe) (probe:tokenpulse_stream_speed:sample)
          and tokenpulse_server_output_tokens_live == 0
      - record: target:tokenpulse_load:rate2m
        expr: |
          sum without (probe, mode) (rate(tokenpulse_output_tokens_total{probe!="bench"}[2m]))
          > avg_over_time(target:tokenpulse_load:sample[2m])
          or avg_over_time(target:tokenpulse_load:sample[2m])
          or rate(tokenpulse_server_output_tokens_total[2m])
      - record: target:tokenpulse_load:baseline
        expr: avg_over_time(target:tokenpulse_load:rate2m[10m] offset 5m)
      - record: probe:tokenpulse_queue_seconds:mean2m
        expr: |
          sum without (mode, phase, source) (rate(tokenpulse_request_phase_seconds_sum{phase="queue", probe!="bench"}[2m]))
          / (sum without (mode, phase, source) (rate(tokenpulse_request_phase_seconds_count{phase="queue", probe!="bench"}[2m])) > 0)
          or rate(tokenpulse_server_queue_seconds_sum[2m]) / (rate(tokenpulse_server_queue_seconds_count[2m]) > 0)
      - record: target:tokenpulse_queue_seconds:mean2m
        expr: max without (probe) (probe:tokenpulse_queue_seconds:mean2m)
      # Light traffic often rises by a quarter by chance. So a rise explains nothing if the server lately
      # carried nearly as much with healthy, much faster streams, or if there was no batch to share.
      - record: probe:tokenpulse_load_explains:present
        expr: |
          (
            probe:tokenpulse_stream_speed:rate2m * 0 + 1
            and ignoring (probe) (
              target:tokenpulse_load:rate2m > target:tokenpulse_load:baseline * scalar(threshold:tokenpulse_load_rose:ratio)
              unless (
                target:tokenpulse_server_requests_running:avg2m < 0.75
                unless rate(tokenpulse_server_running_seconds_total[1m]) >= 0.75
              )
            )
            unless max_over_time(
              (
                (
                  probe:tokenpulse_stream_speed:rate2m * scalar(threshold:tokenpulse_slow:ratio)
                  > probe:tokenpulse_stream_speed:rate2m @ end()
                  unless probe:tokenpulse_stream_speed:ratio < scalar(threshold:tokenpulse_recovered:ratio)
                )
                * 0 + ignoring (probe) group_left () target:tokenpulse_load:rate2m
              )[30m:1m]
            ) * 1.2 > ignoring (probe) group_left () target:tokenpulse_load:rate2m
          )
          or (
            probe:tokenpulse_stream_speed:rate2m * 0 + 1
            and ignoring (probe) (
              target:tokenpulse_load:rate2m > target:tokenpulse_load:baseline * scalar(threshold:tokenpulse_load_holds:ratio)
              and (
                avg_over_time(tokenpulse_server_requests_waiting[1m]) >= 1
                or target:tokenpulse_queue_seconds:mean2m > scalar(threshold:tokenpulse_queue:seconds)
              )
            )
          )

      # Baselines. They start over for another model and after a day-long drop, but not for another server
      # version: a slower release is a drop.

      - record: target:tokenpulse_baseline_reset:present
        expr: |
          group by (job, instance, target) (
            (
              group without (version, exported_version) (tokenpulse_target_info)
              unless target:tokenpulse_model:last
              and on (job, instance, target) target:tokenpulse_model:last
            )
            or time() - probe:tokenpulse_drop:since > scalar(threshold:tokenpulse_accept_after:seconds)
          )
      - record: target:tokenpulse_model:last
        expr: |
          group without (version, exported_version) (tokenpulse_target_info)
          or on (job, instance, target) (
            target:tokenpulse_model:last
            and on (job, instance, target) present_over_time(probe:tokenpulse_stream_speed:rate2m[1h])
          )
      # The mean from 15 to 5 minutes ago. It stands still while streams are slow, or give no speed.
      - record: probe:tokenpulse_stream_speed:baseline
        expr: |
          (
            (probe:tokenpulse_stream_speed:baseline and probe:tokenpulse_baseline_frozen:present)
            or (
              1 / avg_over_time(probe:tokenpulse_token_seconds:learned[10m] offset 5m)
              and present_over_time(probe:tokenpulse_token_seconds:learned[5m] offset 10m)
            )
            or probe:tokenpulse_stream_speed:baseline
          )
          and present_over_time(probe:tokenpulse_stream_speed:rate2m[1h])
          unless on (job, instance, target) present_over_time(target:tokenpulse_baseline_reset:present[15m])
      - record: target:tokenpulse_stream_speed:baseline
        expr: |
          avg without (probe) (probe:tokenpulse_stream_speed:baseline and probe:tokenpulse_stream_speed:deciding)
          or avg without (probe) (probe:tokenpulse_stream_speed:baseline)
      - record: probe:tokenpulse_stream_speed:ratio
        expr: probe:tokenpulse_stream_speed:rate2m / probe:tokenpulse_stream_speed:baseline

      # Drops.

      # Slow samples since the last one at a healthy speed.
      - record: probe:tokenpulse_slow_samples:streak
        expr: |
          (
            (probe:tokenpulse_slow_samples:streak or probe:tokenpulse_stream_speed:baseline * 0)
            + (probe:tokenpulse_stream_speed:sample / probe:tokenpulse_stream_speed:baseline < bool scalar(threshold:tokenpulse_slow:ratio))
            or probe:tokenpulse_slow_samples:streak
          ) > 0
          and probe:tokenpulse_stream_speed:baseline
          unless probe:tokenpulse_stream_speed:sample / probe:tokenpulse_stream_speed:baseline >= scalar(threshold:tokenpulse_recovered:ratio)
      - record: probe:tokenpulse_slow_samples:since
        expr: |
          (probe:tokenpulse_slow_samples:since and probe:tokenpulse_slow_samples:streak)
          or probe:tokenpulse_slow_samples:streak * 0 + time()
      # A drop opens on a streak that is three standard errors below the baseline or, where samples are too noisy
      # for that, after five slow minutes. Once it is open only recovery closes it; load does not.
      - record: probe:tokenpulse_drop:since
        expr: |
          (
            probe:tokenpulse_drop:since
            and probe:tokenpulse_stream_speed:baseline
            and present_over_time(probe:tokenpulse_stream_speed:rate2m[15m])
            unless (
              min_over_time(probe:tokenpulse_stream_speed:ratio[1m]) >= scalar(threshold:tokenpulse_recovered:ratio)
            )
          )
          or (
            probe:tokenpulse_stream_speed:deciding * 0 + time()
            and probe:tokenpulse_stream_speed:ratio < scalar(threshold:tokenpulse_slow:ratio)
            and (
              (
                probe:tokenpulse_slow_samples:streak >= 3
                and time() - probe:tokenpulse_slow_samples:since >= scalar(threshold:tokenpulse_confirm_after:seconds)
                and (
                  probe:tokenpulse_stream_speed:sample / probe:tokenpulse_stream_speed:baseline < scalar(threshold:tokenpulse_slow:ratio)
                  or sum without (mode, outcome) (probe:tokenpulse_requests:idelta{outcome="timeout"}) > 0
                )
                unless probe:tokenpulse_stream_speed:baseline - probe:tokenpulse_stream_speed:rate2m
                  < 3 * stddev_over_time(probe:tokenpulse_stream_speed:sample[10m] offset 5m) / sqrt(probe:tokenpulse_slow_samples:streak)
                unless probe:tokenpulse_load_explains:present
              )
              or (
                max_over_time(probe:tokenpulse_stream_speed:ratio[5m]) < scalar(threshold:tokenpulse_slow:ratio)
                and probe:tokenpulse_stream_speed:ratio offset 5m
                and count_over_time(probe:tokenpulse_stream_speed:sample[5m]) >= 4
                and quantile_over_time(0.5, probe:tokenpulse_stream_speed:sample[5m]) / probe:tokenpulse_stream_speed:baseline
                  < scalar(threshold:tokenpulse_slow:ratio)
                unless present_over_time(probe:tokenpulse_load_explains:present[2m])
              )
            )
          )
      - record: probe:tokenpulse_baseline_frozen:present
        expr: |
          (
            probe:tokenpulse_drop:since
            or (probe:tokenpulse_slow_samples:streak unless probe:tokenpulse_load_explains:present)
          ) * 0 + 1
      # A frozen baseline learns its own value, so that an incident leaves no trace in it afterwards.
      # The first 90 seconds, when a server is cold, are not learned.
      - record: probe:tokenpulse_token_seconds:learned
        expr: |
          1 / (
            (probe:tokenpulse_stream_speed:baseline and probe:tokenpulse_baseline_frozen:present)
            or probe:tokenpulse_stream_speed:rate2m
          )
          and probe:tokenpulse_stream_speed:rate2m
          and present_over_time(probe:tokenpulse_stream_speed:rate2m[15m] offset 90s)
      - record: probe:tokenpulse_floor:tokens_per_second
        expr: |
          (
            present_over_time(probe:tokenpulse_stream_speed:deciding[15m])
            * on (target) group_left () threshold:tokenpulse_floor:tokens_per_second{target!=""}
            or present_over_time(probe:tokenpulse_stream_speed:deciding[15m])
            * scalar(threshold:tokenpulse_floor:tokens_per_second{target=""})
          ) > 0
      # Nearly all samples of two minutes, or three of a probe that runs seldom. It ends 10% above the floor.
      - record: probe:tokenpulse_below_floor:present
        expr: |
          probe:tokenpulse_floor:tokens_per_second * 0 + 1
          and (
            (
              probe:tokenpulse_below_floor:present
              unless probe:tokenpulse_stream_speed:rate2m >= probe:tokenpulse_floor:tokens_per_second * 1.1
            )
            or (
              probe:tokenpulse_stream_speed:deciding < probe:tokenpulse_floor:tokens_per_second
              and probe:tokenpulse_stream_speed:rate2m offset 90s
              and quantile_over_time(0.8, probe:tokenpulse_stream_speed:sample[2m]) < probe:tokenpulse_floor:tokens_per_second
              and count_over_time(probe:tokenpulse_stream_speed:sample[2m]) >= 2
            )
            or (
              probe:tokenpulse_stream_speed:deciding
              and max_over_time(probe:tokenpulse_stream_speed:sample[15m]) < probe:tokenpulse_floor:tokens_per_second
              and count_over_time(probe:tokenpulse_stream_speed:sample[15m]) >= 3
              and count_over_time(probe:tokenpulse_stream_speed:sample[2m]) == 1
            )
          )
      # The speed of a stream, present only during a drop.
      - record: target:tokenpulse_drop:tokens_per_second
        expr: |
          min without (probe) (
            last_over_time(probe:tokenpulse_stream_speed:rate2m[15m])
            and (probe:tokenpulse_drop:since or probe:tokenpulse_below_floor:present)
          )
          and present_over_time(target:tokenpulse_watched:present[2m])

      # Stalls.

      - record: target:tokenpulse_server_progress:total
        expr: |
          sum without (outcome) (tokenpulse_server_output_tokens_total or tokenpulse_server_requests_total{outcome="ok"})
      - record: target:tokenpulse_progress:present
        expr: |
          group without (probe, mode, outcome) (
            probe:tokenpulse_requests:idelta{outcome="ok"} > 0
            or (idelta(target:tokenpulse_server_progress:total[5m]) != 0 and target:tokenpulse_server_progress:total > 0)
          )
      # Probes that timed out since anything was generated.
      - record: target:tokenpulse_timeouts:streak
        expr: |
          sum without (probe, mode, outcome) (
            probe:tokenpulse_requests:idelta{outcome="timeout"} or target:tokenpulse_timeouts:streak
          )
          and present_over_time(target:tokenpulse_watched:present[2m])
          unless target:tokenpulse_progress:present
      - record: target:tokenpulse_server_requests_open:sum
        expr: |
          tokenpulse_server_requests_running + tokenpulse_server_requests_waiting or tokenpulse_server_requests_running
      # A stall stays open through the restart that cures it, until something is generated.
      - record: target:tokenpulse_stalled:present
        expr: |
          present_over_time(target:tokenpulse_watched:present[2m])
          and (
            target:tokenpulse_timeouts:streak >= 2
            or (
              tokenpulse_server_output_tokens_live == 1
              and min_over_time(target:tokenpulse_server_requests_open:sum[90s]) > 0
              and target:tokenpulse_server_requests_open:sum offset 90s > 0
            )
            or (
              target:tokenpulse_stalled:present
              unless (target:tokenpulse_server_requests_open:sum == 0 unless target:tokenpulse_timeouts:streak > 0)
            )
          )
          unless present_over_time(target:tokenpulse_progress:present[90s])

      # Failing probes.

      # A fresh sidecar whose server has not answered yet, unless the server was already known to be down.
      - record: target:tokenpulse_unanswered:since
        expr: |
          (target:tokenpulse_unanswered:since or target:tokenpulse_watched:present * time())
          and present_over_time(target:tokenpulse_watched:present[5m])
          unless ignoring (probe, mode, outcome) probe:tokenpulse_requests:total{outcome!~"unreachable|overloaded|server_error"}
          unless tokenpulse_server_scrape_success == 1
          unless (
            max_over_time(tokenpulse_server_scrape_success[1h]) == 1
            unless ignoring (probe, mode, outcome) present_over_time(tokenpulse_requests_total{outcome="ok"}[5m])
          )
          unless (
            present_over_time(target:tokenpulse_failing:ratio[2m] offset 2m)
            unless target:tokenpulse_unanswered:since
          )
      - record: target:tokenpulse_starting:present
        expr: |
          (time() - target:tokenpulse_unanswered:since < scalar(threshold:tokenpulse_startup:seconds)) * 0 + 1
          and target:tokenpulse_watched:present
      # Failures since the last success, for probes that run too seldom to have a ratio.
      - record: probe:tokenpulse_failures:streak
        expr: |
          sum without (outcome) (probe:tokenpulse_requests:idelta{outcome!="ok"} or probe:tokenpulse_failures:streak)
          and ignoring (outcome) present_over_time(probe:tokenpulse_requests:total[2m])
          unless ignoring (outcome) probe:tokenpulse_requests:idelta{outcome="ok"} > 0
      # The share that fails in the worst probe and mode, present only above the threshold.
      - record: target:tokenpulse_failing:ratio
        expr: |
          max without (probe, mode) (
            (probe:tokenpulse_failures:streak >= 3) * 0 + 1
            or (sum without (outcome) (sum_over_time(probe:tokenpulse_requests:idelta{outcome!="ok"}[2m])) >= 3)
            / sum without (outcome) (sum_over_time(probe:tokenpulse_requests:idelta[2m]))
            >= scalar(threshold:tokenpulse_failing:ratio)
            and ignoring (mode, outcome) max_over_time(probe:tokenpulse_requests:idelta{outcome!="ok"}[1m]) > 0
          )
          and present_over_time(target:tokenpulse_watched:present[1m])
          unless present_over_time(target:tokenpulse_starting:present[1m])

      # The path.

      - record: probe:tokenpulse_outside_seconds:mean2m
        expr: |
          sum without (mode, phase, source) (rate(tokenpulse_request_phase_seconds_sum{phase="outside", probe!="bench"}[2m]))
          / (sum without (mode, phase, source) (rate(tokenpulse_request_phase_seconds_count{phase="outside", probe!="bench"}[2m])) > 0)
      # Where few requests have phases, the least of at least three.
      - record: target:tokenpulse_outside_seconds:mean2m
        expr: |
          max without (probe) (
            probe:tokenpulse_outside_seconds:mean2m
            or (
              min_over_time(probe:tokenpulse_outside_seconds:mean2m[15m])
              and sum without (mode, phase, source) (
                increase(tokenpulse_request_phase_seconds_count{phase="outside", probe!="bench"}[15m])
              ) > 2.5
            )
          )
          and present_over_time(target:tokenpulse_watched:present[2m])

      # For dashboards: total tokens/s from 15 to 5 minutes ago, leaving out drops and stalls, and the first
      # minutes, whose rates are too low because their windows are partly empty.
      - record: target:tokenpulse_server_output_tokens:baseline
        expr: |
          (
            (
              target:tokenpulse_server_output_tokens:baseline
              and (target:tokenpulse_drop:tokens_per_second or target:tokenpulse_stalled:present)
            )
            or avg_over_time(
              (
                target:tokenpulse_server_output_tokens:rate
                and target:tokenpulse_server_output_tokens:rate offset 5m
                unless (target:tokenpulse_drop:tokens_per_second or target:tokenpulse_stalled:present)
              )[10m:1m] offset 5m
            )
            or target:tokenpulse_server_output_tokens:baseline
          )
          and present_over_time(target:tokenpulse_server_output_tokens:rate[5m])
          unless on (job, instance, target) present_over_time(target:tokenpulse_baseline_reset:present[15m])
