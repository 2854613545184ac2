apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - bases/anyvip.dev_addresspools.yaml
  - bases/anyvip.dev_bgpnodestates.yaml
  - bases/anyvip.dev_bgppeers.yaml
  - bases/anyvip.dev_vipadvertisements.yaml
  - selector-policy.yaml
