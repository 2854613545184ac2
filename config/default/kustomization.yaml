apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: anyvip-system
labels:
  - pairs: {app.kubernetes.io/part-of: anyvip}
resources:
  - namespace.yaml
  - ../crd
  - ../rbac
  - ../manager
