{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
{{- $dashboard := $.Files.Get $path | fromJson }}
{{- $source := $.Values.dashboards.datasource | default "default" | toString }}
{{- range $menu := $dashboard.templating.list }}
{{- if eq $menu.type "datasource" }}
{{- $_ := set $menu "current" (dict "text" $source "value" $source) }}
{{- end }}
{{- end }}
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
  tokenpulse-{{ base $path | trimPrefix "tokenpulse-" }}: {{ toRawJson $dashboard | toJson }}
{{- end }}
{{- end }}
