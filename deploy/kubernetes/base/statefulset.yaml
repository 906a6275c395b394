apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tickcast
spec:
  serviceName: tickcast
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: tickcast
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tickcast
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tickcast
      containers:
        - name: tickcast
          image: tickcast:cpu
          env:
            - name: TICKCAST_TOKEN
              valueFrom:
                secretKeyRef: { name: tickcast-token, key: token }
            # A restarted pod gets its partitions back without a rebalance.
            - name: TICKCAST_KAFKA_INSTANCE
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
          ports:
            - { name: http, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 90
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 2Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/tickcast, readOnly: true }
            - { name: state, mountPath: /var/lib/tickcast }
            - { name: kernels, mountPath: /var/cache/tickcast }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap: { name: tickcast }
        - name: state
          persistentVolumeClaim: { claimName: tickcast-state }
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: kernels
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 1Gi }
