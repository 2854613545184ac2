# What `anyvip status` and `anyvip why` read. Bind both roles to those who run them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: anyvip-viewer
rules:
  - apiGroups: [anyvip.dev]
    resources: [bgppeers, vipadvertisements, bgpnodestates, addresspools]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [metal3.io]
    resources: [baremetalhosts, hardwaredata]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: anyvip-viewer
  namespace: anyvip-system
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
