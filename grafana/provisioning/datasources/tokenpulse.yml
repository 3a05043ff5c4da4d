apiVersion: 1
datasources:
  - name: Prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    editable: false
    jsonData:
      # Rate windows are four times this. A minute holds six probe rounds, so keep it even if scrapes are faster.
      timeInterval: 15s
