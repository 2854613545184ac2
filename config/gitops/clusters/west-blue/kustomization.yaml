apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../base]
patches:
  - patch: |
      apiVersion: anyvip.dev/v1alpha1
      kind: VIPAdvertisement
      metadata: {name: api}
      spec: {addresses: [10.200.2.1]}
  - patch: |
      apiVersion: anyvip.dev/v1alpha1
      kind: VIPAdvertisement
      metadata: {name: ingress}
      spec: {addresses: [10.200.2.2]}
