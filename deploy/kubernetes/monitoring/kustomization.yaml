# Needs the Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
# kube-prometheus-stack selects the first two by their `release` label, which must be the name of its Helm release.
resources: [pod-monitor.yaml, rules.yaml, ../../grafana]
