# One incident, one page. The receivers send nothing until you give them a destination.
route:
  receiver: ticket
  # Replicas that share a target name share a notification.
  group_by: [job, target]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 4h
  routes:
    - matchers: ['severity="critical"']
      receiver: page

receivers:
  - name: page
    # webhook_configs:
    #   - url: https://pager.example.com/hook
  - name: ticket

inhibit_rules:
  - source_matchers: ['alertname="GenerationStalled"']
    target_matchers: ['alertname=~"ProbesFailing|TokenThroughputDrop|QueueTimeHigh|OutsideLatencyHigh|ServerMetricsUnavailable"']
    equal: [job, instance, target]
  # QueueTimeHigh stays: a long queue is a reason for probes to time out.
  - source_matchers: ['alertname="ProbesFailing"']
    target_matchers: ['alertname=~"TokenThroughputDrop|OutsideLatencyHigh|ServerMetricsUnavailable"']
    equal: [job, instance, target]
  # Slow generation fills the queue.
  - source_matchers: ['alertname="TokenThroughputDrop"']
    target_matchers: ['alertname="QueueTimeHigh"']
    equal: [job, instance, target]
  # A target named NAME-path reaches the same server through a Service or a proxy.
  - source_matchers: ['alertname=~"GenerationStalled|ProbesFailing|TokenThroughputDrop"', 'target!~".+-path"']
    target_matchers: ['target=~".+-path"']
    equal: [job, instance]
