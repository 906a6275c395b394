# Every replica mounts this, so that any can take over another's partitions.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tickcast-state
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 20Gi }
