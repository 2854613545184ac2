# Each node peers with its default gateway, so no cluster lists its switches.
apiVersion: anyvip.dev/v1alpha1
kind: BGPPeer
metadata:
  name: gateway
spec:
  defaultGateway: true
  localASN: 65101
---
# Not valid until an overlay gives it addresses, so no cluster can forget to.
apiVersion: anyvip.dev/v1alpha1
kind: VIPAdvertisement
metadata:
  name: api
spec:
  nodeSelector:
    matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
  healthChecks:
    - http: {url: "https://localhost:6443/readyz"}
---
apiVersion: anyvip.dev/v1alpha1
kind: VIPAdvertisement
metadata:
  name: ingress
spec:
  healthChecks:
    - http: {url: "http://localhost:1936/healthz/ready"}
