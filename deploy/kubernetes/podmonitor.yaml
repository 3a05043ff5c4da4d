# For the Prometheus Operator. Add the labels that your Prometheus selects PodMonitors by.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: tgi-tokenpulse
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tgi
  podMetricsEndpoints:
    - port: tokenpulse
      interval: 15s
      relabelings:
        # The job becomes NAMESPACE/tokenpulse, by which SidecarDown knows a sidecar that has never answered.
        - sourceLabels: [__meta_kubernetes_namespace]
          targetLabel: job
          replacement: $1/tokenpulse
