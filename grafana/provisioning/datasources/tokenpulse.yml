# Grafana replaces a source of the same name, and does not start with two defaults. So this takes neither.
apiVersion: 1
datasources:
  - name: tokenpulse
    uid: tokenpulse
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    editable: false
    jsonData:
      # Rate windows are four times this. A minute holds six probe rounds, so keep it even if scrapes are faster.
      timeInterval: 15s
