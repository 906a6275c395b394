# Headless, because each replica's dashboard shows only the series that it holds.
apiVersion: v1
kind: Service
metadata:
  name: tickcast
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: tickcast
  ports:
    - { name: http, port: 9464, targetPort: http }
