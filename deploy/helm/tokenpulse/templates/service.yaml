{{- $ports := include "tokenpulse.servicePorts" . | fromYaml }}
{{- if .Values.serverLiveness.enabled }}
{{- if not .Values.targets }}
{{- fail "serverLiveness needs targets: for a sidecar in the server's pod, see deploy/kubernetes/liveness" }}
{{- end }}
{{- if gt (int .Values.shards) 1 }}
{{- fail "serverLiveness cannot be used with shards: a probe could reach a shard that does not watch its pod" }}
{{- end }}
{{- $_ := set $ports "tokenpulse" 10108 }}
{{- end }}
{{- with $ports }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "tokenpulse.name" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "tokenpulse.labels" $ | nindent 4 }}
spec:
  selector:
    {{- include "tokenpulse.selector" $ | nindent 4 }}
  ports:
    {{- range $name, $port := . }}
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}}
    {{- end }}
{{- end }}
