{{- if .Values.prometheusRule.enabled }}
{{- $groups := (.Files.Get "files/rules.yml" | fromYaml).groups }}
{{- $settings := first $groups }}
{{- $links := dict }}
{{- range $name := list "grafana" "runbook" }}
{{- $url := get $.Values.prometheusRule (print $name "Url") | toString }}
{{- if not (regexMatch "^https?://[^/]" $url) }}
{{- fail (printf "prometheusRule.%sUrl must start with http:// or https://, and is %q" $name $url) }}
{{- end }}
{{- $_ := set $links $name (trimSuffix "/" $url) }}
{{- end }}
{{- $unused := deepCopy .Values.prometheusRule.thresholds }}
{{- range $rule := $settings.rules }}
{{- if eq $rule.record "setting:tokenpulse_links:info" }}
{{- $_ := set $rule "labels" $links }}
{{- end }}
{{- if and (hasPrefix "threshold:" $rule.record) (hasKey $unused $rule.record) }}
{{- $_ := set $rule "expr" (printf "vector(%v)" (get $unused $rule.record)) }}
{{- $_ = unset $unused $rule.record }}
{{- end }}
{{- end }}
{{- with $unused }}
{{- fail (printf "prometheusRule.thresholds: files/rules.yml has no threshold called %s" (keys . | sortAlpha | join ", ")) }}
{{- end }}
{{- $floors := list }}
{{- range $target, $floor := .Values.prometheusRule.floors }}
{{- $rule := dict "record" "threshold:tokenpulse_floor:tokens_per_second" "expr" (printf "vector(%v)" $floor) "labels" (dict "target" $target) }}
{{- $floors = append $floors $rule }}
{{- end }}
{{- /* Mimir takes at most 20 rules in a group. */}}
{{- range $index, $rules := chunk 20 $floors }}
{{- $groups = append $groups (dict "name" (printf "tokenpulse-floors-%d" $index) "interval" $settings.interval "rules" $rules) }}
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
    {{- concat $groups (.Files.Get "files/alerts.yml" | fromYaml).groups | toYaml | nindent 4 }}
{{- end }}
