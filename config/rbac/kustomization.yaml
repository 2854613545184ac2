apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - agent.yaml
  - agent-policy.yaml
  - manager.yaml
  - viewer.yaml
