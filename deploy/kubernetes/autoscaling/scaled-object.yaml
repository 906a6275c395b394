apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: tickcast
spec:
  scaleTargetRef: { kind: StatefulSet, name: tickcast }
  minReplicaCount: 2
  maxReplicaCount: 12
  advanced:
    horizontalPodAutoscalerConfig:
      # Each change moves partitions, and lag rises while they are restored.
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 180
        scaleDown:
          stabilizationWindowSeconds: 1800
          policies:
            - { type: Pods, value: 1, periodSeconds: 600 }
  # One for each stream. KEDA starts no more replicas than the topic has partitions.
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: kafka.kafka.svc:9092
        consumerGroup: tickcast.oil
        topic: ticks.oil
        offsetResetPolicy: earliest
        # Offsets are committed once a second, so keep this well above a replica's ticks per second.
        lagThreshold: "100000"
