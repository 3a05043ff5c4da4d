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
{{- if include "tokenpulse.tapPorts" . -}}
{{- if hasKey $config "drain_for" -}}
{{- fail "set tap.drainSeconds in place of defaults.drain_for, so that the pod's grace period follows it" -}}
{{- end -}}
{{- $_ := set $config "drain_for" (printf "%ds" (int .Values.tap.drainSeconds)) -}}
{{- end -}}
{{- toYaml $config -}}
{{- end -}}

{{- /* This takes the chart's values and a config key. It gives the ports that targets open with that key, one a line. */ -}}
{{- define "tokenpulse.portsOf" -}}
{{- range $target := .values.targets -}}
{{- with get $target $.key | default (get $.values.defaults $.key) -}}
{{- if not (regexMatch `^(0\.0\.0\.0|\[::\]):[1-9][0-9]*$` (toString .)) -}}
{{- fail (printf "%s must be 0.0.0.0:PORT or [::]:PORT for the Service to reach it, and is %v" $.key .) -}}
{{- end }}
{{ splitList ":" . | last }}
{{- end -}}
{{- end -}}
{{- end -}}

{{- define "tokenpulse.tapPorts" -}}
{{- include "tokenpulse.portsOf" (dict "values" .Values "key" "tap") | trim -}}
{{- end -}}

{{- define "tokenpulse.spanPorts" -}}
{{- include "tokenpulse.portsOf" (dict "values" .Values "key" "spans") | trim -}}
{{- end -}}

{{- /* This is a YAML map from the name of each port of the Service to its number. */ -}}
{{- define "tokenpulse.servicePorts" -}}
{{- range include "tokenpulse.tapPorts" . | splitList "\n" | compact }}
tap-{{ . }}: {{ . }}
{{- end }}
{{- range include "tokenpulse.spanPorts" . | splitList "\n" | compact }}
spans-{{ . }}: {{ . }}
{{- end }}
{{- end -}}

{{- /* This takes an address of /-/serving, and gives a probe for a server's container. A parent chart can include it.
Only the sidecar's own words fail it: a sidecar that is down does not, nor the 503 that a mesh's proxy then gives. */ -}}
{{- define "tokenpulse.serverLivenessProbe" -}}
exec:
  command:
    - sh
    - -c
    - {{ printf "! curl -s --noproxy '*' --max-time 3 \"%s\" | grep '^Not serving'" . | toJson }}
periodSeconds: 10
timeoutSeconds: 10
failureThreshold: 3
{{- end -}}
