{{- if .Values.targets }}
{{- $inPath := include "tokenpulse.tapPorts" . }}
{{- if and $inPath .Values.state.existingClaim }}
{{- fail "state.existingClaim cannot be used with a tap: pods overlap in a rollout, and cannot share their state" }}
{{- end }}
{{- if and $inPath (include "tokenpulse.spanPorts" .) (gt (int .Values.tap.replicas) 1) }}
{{- fail "spans need tap.replicas to be 1: a span must reach the pod that passed its request on" }}
{{- end }}
{{- $shards := int .Values.shards }}
{{- if lt $shards 1 }}
{{- fail (printf "shards must be a whole number from 1, and is %v" .Values.shards) }}
{{- end }}
{{- if and (gt $shards 1) (include "tokenpulse.servicePorts" .) }}
{{- fail "shards cannot be used with a tap or spans: only one shard would listen; give those targets their own release" }}
{{- end }}
{{- if and (gt $shards 1) .Values.state.existingClaim }}
{{- fail "state.existingClaim cannot be used with shards: pods cannot share their state" }}
{{- end }}
{{- range $target := .Values.targets }}
{{- if and (hasKey $target "file_sd") (not $.Values.fileSd.existingConfigMap) }}
{{- fail "a target has file_sd, so name the ConfigMap with its files in fileSd.existingConfigMap" }}
{{- end }}
{{- end }}
{{- range $shard := untilStep 1 (add1 $shards | int) 1 }}
{{- with $ }}
{{- $name := include "tokenpulse.name" . }}
{{- if gt $shards 1 }}
{{- $name = printf "%s-%d" (trunc 58 $name | trimSuffix "-") $shard }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tokenpulse.labels" . | nindent 4 }}
spec:
  {{- if $inPath }}
  # Users' requests come through here, so a new pod is ready before an old one stops.
  replicas: {{ int .Values.tap.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  {{- else }}
  # Never two at once: they would write the same series.
  replicas: 1
  strategy:
    type: Recreate
  {{- end }}
  selector:
    matchLabels:
      {{- include "tokenpulse.selector" . | nindent 6 }}
      {{- if gt $shards 1 }}
      tokenpulse-shard: {{ $shard | quote }}
      {{- end }}
  template:
    metadata:
      labels:
        {{- include "tokenpulse.labels" . | nindent 8 }}
        {{- if gt $shards 1 }}
        tokenpulse-shard: {{ $shard | quote }}
        {{- end }}
      annotations:
        checksum/config: {{ include "tokenpulse.config" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      # A Service called tokenpulse would otherwise set TOKENPULSE_* variables.
      enableServiceLinks: false
      {{- if $inPath }}
      # This covers the sleep before the stop, the drain, and 10 seconds to exit.
      terminationGracePeriodSeconds: {{ add 5 (int .Values.tap.drainSeconds) 10 }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with index $.Values $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: tokenpulse
          image: "{{ required "set image.repository to your build of deploy/Dockerfile" .Values.image.repository }}:{{ .Values.image.tag }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --config
            - /etc/tokenpulse/config.yaml
            - --listen
            - 0.0.0.0:10108
            - --state-dir
            - /var/lib/tokenpulse
            - --external-url
            - {{ replace "{shard}" (toString $shard) .Values.externalUrl | quote }}
            {{- if .Values.notify.existingSecret }}
            - --notify-file
            - /var/run/secrets/tokenpulse-notify/{{ .Values.notify.key }}
            {{- end }}
            {{- if gt $shards 1 }}
            - --shard
            - {{ $shard }}/{{ $shards }}
            {{- end }}
          {{- if .Values.otlp.endpoint }}
          env:
            - {name: TOKENPULSE_OTLP_ENDPOINT, value: {{ .Values.otlp.endpoint | quote }}}
            {{- with .Values.otlp.existingSecret }}
            - name: OTEL_EXPORTER_OTLP_HEADERS
              valueFrom:
                secretKeyRef: {name: {{ . | quote }}, key: {{ $.Values.otlp.key | quote }}}
            {{- end }}
            {{- range $name, $value := .Values.otlp.env }}
            - {name: {{ $name | quote }}, value: {{ $value | toString | quote }}}
            {{- end }}
          {{- end }}
          ports:
            - {name: tokenpulse, containerPort: 10108}
            {{- range $name, $port := include "tokenpulse.servicePorts" . | fromYaml }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
          {{- if $inPath }}
          # New connections keep coming for a moment after the pod has left the Service.
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          {{- end }}
          readinessProbe:
            httpGet: {path: /-/ready, port: tokenpulse}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /-/healthy, port: tokenpulse}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/tokenpulse, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: state, mountPath: /var/lib/tokenpulse}
            {{- if .Values.apiKey.existingSecret }}
            - {name: keys, mountPath: /var/run/secrets/tokenpulse, readOnly: true}
            {{- end }}
            {{- if .Values.notify.existingSecret }}
            - {name: notify, mountPath: /var/run/secrets/tokenpulse-notify, readOnly: true}
            {{- end }}
            {{- if .Values.fileSd.existingConfigMap }}
            - {name: file-sd, mountPath: /etc/tokenpulse-sd, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "tokenpulse.name" . }}
        - name: tmp
          emptyDir: {}
        - name: state
          {{- with .Values.state.existingClaim }}
          persistentVolumeClaim:
            claimName: {{ . | quote }}
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- with .Values.fileSd.existingConfigMap }}
        - name: file-sd
          configMap:
            name: {{ . | quote }}
        {{- end }}
        {{- with .Values.notify.existingSecret }}
        - name: notify
          secret:
            secretName: {{ . | quote }}
            defaultMode: 288  # 0440
        {{- end }}
        {{- with .Values.apiKey.existingSecret }}
        - name: keys
          secret:
            secretName: {{ . | quote }}
            defaultMode: 288  # 0440
        {{- end }}
{{- end }}
{{- end }}
{{- end }}
