apiVersion: anyvip.dev/v1alpha1
kind: AddressPool
metadata: {name: default}
spec:
  cidrs: [10.200.1.0/24]
---
apiVersion: anyvip.dev/v1alpha1
kind: VIPAdvertisement
metadata: {name: services}
spec:
  services: {}
