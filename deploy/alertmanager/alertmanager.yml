# One incident, one page. The receivers send nothing until you give them a destination.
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
  - name: page
    # webhook_configs:
    #   - url: https://pager.example.com/hook
  - name: ticket

# Each alert hides only those below it, and only for the same target. So one of them always
# gets through, and one service never hides another. alerts.yml itself keeps NAME-path quiet while NAME pages.
# Nothing hides ObjectiveBurning: a silenced alert still inhibits, so one replica's silence would cover a whole service.
# It shares a notification with the page that names its cause.
inhibit_rules:
  - source_matchers: ['alertname="GenerationStalled"']
    target_matchers: ['alertname=~"UserRequestsFailing|ServerOverloaded|ProbesFailing|TokenThroughputDrop|ReplicaSlow|FirstTokenSlow|TokenThroughputDegraded|QueueTimeHigh|OutsideLatencyHigh|ServerMetricsUnavailable"']
    equal: [job, instance, target]
  - source_matchers: ['alertname="UserRequestsFailing"']
    target_matchers: ['alertname=~"ServerOverloaded|ProbesFailing|TokenThroughputDrop|ReplicaSlow|FirstTokenSlow|TokenThroughputDegraded"']
    equal: [job, instance, target]
  # Overload makes probes time out or be refused, and can push streams below a floor.
  - source_matchers: ['alertname="ServerOverloaded"']
    target_matchers: ['alertname=~"ProbesFailing|TokenThroughputDrop|ReplicaSlow|FirstTokenSlow|QueueTimeHigh"']
    equal: [job, instance, target]
  # QueueTimeHigh stays: a long queue is a reason for probes to time out.
  - source_matchers: ['alertname="ProbesFailing"']
    target_matchers: ['alertname=~"TokenThroughputDrop|ReplicaSlow|FirstTokenSlow|TokenThroughputDegraded|OutsideLatencyHigh|ServerMetricsUnavailable"']
    equal: [job, instance, target]
  # Slow generation fills the queue.
  - source_matchers: ['alertname="TokenThroughputDrop"']
    target_matchers: ['alertname=~"ReplicaSlow|FirstTokenSlow|QueueTimeHigh"']
    equal: [job, instance, target]
  - source_matchers: ['alertname="ReplicaSlow"']
    target_matchers: ['alertname=~"FirstTokenSlow|TokenThroughputDegraded|QueueTimeHigh"']
    equal: [job, instance, target]
