apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - peers.yaml
  - api.yaml
  - ingress.yaml
