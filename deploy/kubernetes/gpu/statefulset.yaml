apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tickcast
spec:
  template:
    spec:
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      containers:
        - name: tickcast
          resources:
            requests: { memory: 4Gi }
            limits: { memory: 8Gi, nvidia.com/gpu: 1 }
