# Only the sidecar's own words fail this probe. An httpGet would also fail while the sidecar is down, and restart TGI.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tgi
spec:
  template:
    spec:
      containers:
        - name: tokenpulse  # Naming it keeps it first.
        - name: tgi
          livenessProbe:
            exec:
              command:
                - sh
                - -c
                - >-
                  ! curl -s --noproxy '*' --max-time 3 "http://127.0.0.1:10108/-/serving?target=tgi" | grep '^Not serving'
            # A probe that times out fails, so this leaves curl time to give up.
            timeoutSeconds: 10
            periodSeconds: 10
            failureThreshold: 3
