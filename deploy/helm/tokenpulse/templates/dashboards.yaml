{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tokenpulse.name" $ }}-{{ base $path | trimSuffix ".json" | trimPrefix "tokenpulse-" }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (dict) $.Values.dashboards.labels (include "tokenpulse.labels" $ | fromYaml) | toYaml | nindent 4 }}
  {{- with $.Values.dashboards.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  # Grafana's sidecar puts the files of all ConfigMaps in one folder, so the name must be ours alone.
  tokenpulse-{{ base $path | trimPrefix "tokenpulse-" }}: {{ $.Files.Get $path | toJson }}
{{- end }}
{{- end }}
