{{- define "tokenpulse.name" -}}
{{- ternary .Release.Name (printf "%s-tokenpulse" .Release.Name) (contains "tokenpulse" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "tokenpulse.selector" -}}
app.kubernetes.io/name: tokenpulse
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "tokenpulse.labels" -}}
{{ include "tokenpulse.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end -}}

{{- define "tokenpulse.config" -}}
{{- $config := set (deepCopy .Values.defaults) "targets" .Values.targets -}}
{{- if and .Values.apiKey.existingSecret .Values.apiKey.key -}}
{{- $_ := set $config "api_key_file" (printf "/var/run/secrets/tokenpulse/%s" .Values.apiKey.key) -}}
{{- end -}}
{{- $acceptAfter := get .Values.prometheusRule.thresholds "threshold:tokenpulse_accept_after:seconds" | int64 -}}
{{- if and $acceptAfter (not (hasKey $config "accept_after")) -}}
{{- $_ := set $config "accept_after" (printf "%ds" $acceptAfter) -}}
{{- end -}}
{{- toYaml $config -}}
{{- end -}}
