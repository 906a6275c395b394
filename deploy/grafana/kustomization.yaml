# Grafana's dashboard sidecar loads config maps that have this label.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: tickcast-grafana
    files: [tickcast.json]
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
