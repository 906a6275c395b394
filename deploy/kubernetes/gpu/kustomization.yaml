# Production, with the residual nets trained on one NVIDIA GPU for each replica.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../production]
images:
  - { name: tickcast, newTag: cuda }
patches:
  - path: statefulset.yaml
