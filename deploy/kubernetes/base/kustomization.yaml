apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [statefulset.yaml, service.yaml, state.yaml, disruption-budget.yaml]
labels:
  - pairs:
      app.kubernetes.io/name: tickcast
# The map's name carries a hash, so a changed config rolls the pods.
configMapGenerator:
  - name: tickcast
    files: [tickcast.toml]
