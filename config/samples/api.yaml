# The API's address, from each control-plane node whose own API server is ready.
apiVersion: anyvip.dev/v1alpha1
kind: VIPAdvertisement
metadata:
  name: api
spec:
  addresses: [10.200.0.1]
  nodeSelector:
    matchLabels:
      node-role.kubernetes.io/control-plane: ""
  healthChecks:
    - http:
        url: https://localhost:6443/readyz
