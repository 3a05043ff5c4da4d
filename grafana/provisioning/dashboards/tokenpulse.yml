apiVersion: 1
providers:
  - name: tokenpulse
    type: file
    folder: tokenpulse
    allowUiUpdates: false
    options:
      path: /var/lib/grafana/dashboards
