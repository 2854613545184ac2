apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: anyvip-system
resources:
  - namespace.yaml
  - ../crd
  - ../rbac
  - ../manager
