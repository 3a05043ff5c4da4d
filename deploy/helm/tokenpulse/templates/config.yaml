{{- if .Values.targets }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tokenpulse.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tokenpulse.labels" . | nindent 4 }}
data:
  config.yaml: |
    {{- include "tokenpulse.config" . | nindent 4 }}
{{- end }}
