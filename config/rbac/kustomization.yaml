apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - agent.yaml
  - agent-policy.yaml
  - external-ips.yaml
  - manager.yaml
  - services.yaml
  - viewer.yaml
