# One incident, one page. The receivers send nothing until you give them a destination.
templates: [tokenpulse.tmpl]

route:
  receiver: ticket
  # Replicas that share a target name share a notification.
  group_by: [job, target]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 4h
  routes:
    # So do the replicas of a fleet, which each have a target name of their own.
    - matchers: ['watched_fleet!=""']
      group_by: [job, watched_fleet]
      routes:
        - matchers: ['severity="critical"']
          receiver: page
    - matchers: ['severity="critical"']
      receiver: page

receivers:
  # `tokenpulse init --notify URL` gives both a destination. So does a line such as this one under each name:
  #   slack_configs: [{api_url: "https://hooks.slack.com/services/T000/B000/XXXX", send_resolved: true}]
  - name: page
  - name: ticket

# These follow the order of the sidecar's verdict: pages before warnings, and each by rank. A warning hides no page.
# Each alert hides only those after it, and only for the same target. So one of them always
# gets through, and one service never hides another. alerts.yml itself keeps NAME-path quiet while NAME pages.
# Nothing hides ObjectiveBurning: a silenced alert still inhibits, so one replica's silence would cover a whole service.
# It shares a notification with the page that names its cause.
inhibit_rules:
  # `make dashboards` writes the rest of this file from the sidecar's symptoms.
  - source_matchers: ['alertname=~"ProbesFailing|GenerationStalled|UserRequestsFailing|RepliesWrong|TokenThroughputDrop|ReplicaSlow|FirstTokenSlow|ServerOverloaded|OutsideLatencyHigh"', 'severity="critical"']
    target_matchers: ['alertname=~"RepliesWrong|TokenThroughputDegraded|ReplicaSlow|FirstTokenSlow|OutsideLatencyHigh|StreamsBuffered|QueueTimeHigh|ServerMetricsUnavailable"', 'severity="warning"']
    equal: [job, instance, target]
  - source_matchers: ['alertname=~"ProbesFailing"', 'severity="critical"']
    target_matchers: ['alertname=~"GenerationStalled|UserRequestsFailing|RepliesWrong|TokenThroughputDrop|ReplicaSlow|FirstTokenSlow|ServerOverloaded|OutsideLatencyHigh"', 'severity="critical"']
    equal: [job, instance, target]
  - source_matchers: ['alertname=~"GenerationStalled"', 'severity="critical"']
    target_matchers: ['alertname=~"UserRequestsFailing|RepliesWrong|TokenThroughputDrop|ReplicaSlow|FirstTokenSlow|ServerOverloaded|OutsideLatencyHigh"', 'severity="critical"']
    equal: [job, instance, target]
  - source_matchers: ['alertname=~"UserRequestsFailing"', 'severity="critical"']
    target_matchers: ['alertname=~"RepliesWrong|TokenThroughputDrop|ReplicaSlow|FirstTokenSlow|ServerOverloaded|OutsideLatencyHigh"', 'severity="critical"']
    equal: [job, instance, target]
  - source_matchers: ['alertname=~"RepliesWrong"', 'severity="critical"']
    target_matchers: ['alertname=~"TokenThroughputDrop|ReplicaSlow|FirstTokenSlow|ServerOverloaded|OutsideLatencyHigh"', 'severity="critical"']
    equal: [job, instance, target]
  - source_matchers: ['alertname=~"TokenThroughputDrop"', 'severity="critical"']
    target_matchers: ['alertname=~"ReplicaSlow|FirstTokenSlow|ServerOverloaded|OutsideLatencyHigh"', 'severity="critical"']
    equal: [job, instance, target]
  - source_matchers: ['alertname=~"ReplicaSlow"', 'severity="critical"']
    target_matchers: ['alertname=~"FirstTokenSlow|ServerOverloaded|OutsideLatencyHigh"', 'severity="critical"']
    equal: [job, instance, target]
  - source_matchers: ['alertname=~"FirstTokenSlow"', 'severity="critical"']
    target_matchers: ['alertname=~"ServerOverloaded|OutsideLatencyHigh"', 'severity="critical"']
    equal: [job, instance, target]
  - source_matchers: ['alertname=~"ServerOverloaded"', 'severity="critical"']
    target_matchers: ['alertname=~"OutsideLatencyHigh"', 'severity="critical"']
    equal: [job, instance, target]
  - source_matchers: ['alertname=~"RepliesWrong"', 'severity="warning"']
    target_matchers: ['alertname=~"TokenThroughputDegraded|ReplicaSlow|FirstTokenSlow|OutsideLatencyHigh|StreamsBuffered"', 'severity="warning"']
    equal: [job, instance, target]
  - source_matchers: ['alertname=~"TokenThroughputDegraded"', 'severity="warning"']
    target_matchers: ['alertname=~"ReplicaSlow|FirstTokenSlow|OutsideLatencyHigh|StreamsBuffered"', 'severity="warning"']
    equal: [job, instance, target]
  - source_matchers: ['alertname=~"ReplicaSlow"', 'severity="warning"']
    target_matchers: ['alertname=~"FirstTokenSlow|OutsideLatencyHigh|StreamsBuffered"', 'severity="warning"']
    equal: [job, instance, target]
  - source_matchers: ['alertname=~"FirstTokenSlow"', 'severity="warning"']
    target_matchers: ['alertname=~"OutsideLatencyHigh|StreamsBuffered"', 'severity="warning"']
    equal: [job, instance, target]
  - source_matchers: ['alertname=~"OutsideLatencyHigh"', 'severity="warning"']
    target_matchers: ['alertname=~"StreamsBuffered"', 'severity="warning"']
    equal: [job, instance, target]
