apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: tickcast
  labels:
    release: kube-prometheus-stack
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tickcast
  podMetricsEndpoints:
    - port: http
      interval: 15s
      authorization:
        credentials: { name: tickcast-token, key: token }
