# The edge makes these relays, and the collector aggregators. Each side's scaling.yaml sets their number.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hushgram
          image: hushgram:local
          env:
            # Without it, garbage could double what a flood makes the worker hold.
            - {name: GOMEMLIMIT, value: 440MiB}
            - {name: HUSHGRAM_REPLICAS, value: "3"}
            - {name: HUSHGRAM_HEALTH_LISTEN, value: "0.0.0.0:8472"}
            - {name: HUSHGRAM_TLS_CERT, value: /tls/tls.crt}
            - {name: HUSHGRAM_TLS_KEY, value: /tls/tls.key}
            - {name: HUSHGRAM_TLS_CA, value: /tls/ca.crt}
          ports:
            - {name: health, containerPort: 8472}
          readinessProbe:
            httpGet: {path: /readyz, port: health, scheme: HTTPS}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health, scheme: HTTPS}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 256Mi}
            # Go takes the number of cores to use from this limit.
            limits: {cpu: "2", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls}
      volumes:
        - name: tls
          secret: {secretName: tls, defaultMode: 0440}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: worker}
