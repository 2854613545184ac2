# Bare metal on demand. Apply it after config/default.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: anyvip-system
resources:
  - anyvip.dev_hostsets.yaml
  - anyvip.dev_osimages.yaml
  - rbac.yaml
  - manager.yaml
