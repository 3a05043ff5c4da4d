# TGI with the sidecar in its pod. Put your own build of the tokenpulse image below.
apiVersion: v1
kind: ConfigMap
metadata:
  name: tgi-tokenpulse
data:
  config.yaml: |
    targets:
      # This replica, with its metrics.
      - name: tgi
        url: http://127.0.0.1:8080
      # The way that clients come. Any replica may answer, so there are no metrics to read, and only plain
      # requests are sent: their timing headers show the time spent outside the server.
      - name: tgi-path
        url: http://tgi:80
        metrics_url: none
        probes:
          - name: default
            mode: plain
            interval: 30s
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tgi
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: tgi
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tgi
      annotations:
        kubectl.kubernetes.io/default-container: tgi
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        # First, so that it does not wait for TGI's image to be pulled. It has no readiness probe: a busy
        # monitor must not take the model out of the Service.
        - name: tokenpulse
          image: tokenpulse:latest
          imagePullPolicy: IfNotPresent
          args: [run, --config, /etc/tokenpulse/config.yaml, --listen, "0.0.0.0:10108", --state-dir, /var/lib/tokenpulse]
          ports:
            - {name: tokenpulse, containerPort: 10108}
          livenessProbe:
            httpGet: {path: /-/healthy, port: tokenpulse}
            timeoutSeconds: 5
            failureThreshold: 6
          # No CPU limit: throttling would be measured as latency.
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: tokenpulse, mountPath: /etc/tokenpulse, readOnly: true}
            - {name: tokenpulse-tmp, mountPath: /tmp}
            - {name: tokenpulse-state, mountPath: /var/lib/tokenpulse}
        - name: tgi
          image: ghcr.io/huggingface/text-generation-inference:3.3.5
          args: [--model-id, Qwen/Qwen2.5-0.5B-Instruct, --hostname, 0.0.0.0, --port, "8080"]
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: models, mountPath: /data}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: tokenpulse, configMap: {name: tgi-tokenpulse}}
        - {name: tokenpulse-tmp, emptyDir: {}}
        # This outlives a restart of the sidecar. When the pod is replaced, ReplicaSlow compares the new one.
        - {name: tokenpulse-state, emptyDir: {}}
        - {name: models, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 1Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: tgi
spec:
  selector:
    app.kubernetes.io/name: tgi
  ports:
    - {name: http, port: 80, targetPort: http}
