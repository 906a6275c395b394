apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tickcast
spec:
  maxUnavailable: 1
  # A Kafka outage makes every pod unready, which should not block the draining of nodes.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: tickcast
