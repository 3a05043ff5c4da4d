{{- if .Values.prometheusRule.enabled }}
{{- $recording := first (.Files.Get "files/rules.yml" | fromYaml).groups }}
{{- $unused := deepCopy .Values.prometheusRule.thresholds }}
{{- range $rule := $recording.rules }}
{{- if and (hasPrefix "threshold:" $rule.record) (hasKey $unused $rule.record) }}
{{- $_ := set $rule "expr" (printf "vector(%v)" (get $unused $rule.record)) }}
{{- $_ = unset $unused $rule.record }}
{{- end }}
{{- end }}
{{- with $unused }}
{{- fail (printf "prometheusRule.thresholds: files/rules.yml has no threshold called %s" (keys . | sortAlpha | join ", ")) }}
{{- end }}
{{- range $target, $floor := .Values.prometheusRule.floors }}
{{- $rule := dict "record" "threshold:tokenpulse_floor:tokens_per_second" "expr" (printf "vector(%v)" $floor) "labels" (dict "target" $target) }}
{{- $_ := set $recording "rules" (prepend $recording.rules $rule) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "tokenpulse.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) .Values.prometheusRule.labels (include "tokenpulse.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  groups:
    {{- prepend (.Files.Get "files/alerts.yml" | fromYaml).groups $recording | toYaml | nindent 4 }}
{{- end }}
