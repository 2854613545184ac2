apiVersion: v1
kind: ServiceAccount
metadata:
  name: anyvip-baremetal
  namespace: anyvip-system
---
# What it may do in the namespace of a pool of hosts. Nothing binds this role
# until an administrator does, with a RoleBinding in each such namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: anyvip-baremetal-hosts
rules:
  - apiGroups: [metal3.io]
    resources: [baremetalhosts]
    verbs: [patch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: anyvip-baremetal
rules:
  - apiGroups: [metal3.io]
    resources: [baremetalhosts, hardwaredata]
    verbs: [list, watch]
  - apiGroups: [anyvip.dev]
    resources: [bgppeers]
    verbs: [list, watch]
  - apiGroups: [anyvip.dev]
    resources: [osimages]
    verbs: [get, list, watch]
  - apiGroups: [anyvip.dev]
    resources: [hostsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [anyvip.dev]
    resources: [hostsets/status, osimages/status]
    verbs: [update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: anyvip-baremetal
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: anyvip-baremetal}
subjects:
  - {kind: ServiceAccount, name: anyvip-baremetal, namespace: anyvip-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: anyvip-baremetal
  namespace: anyvip-system
rules:
  # Leader election.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [anyvip-baremetal]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # OpenShift admits a fixed fsGroup only with this.
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [nonroot-v2]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: anyvip-baremetal
  namespace: anyvip-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: anyvip-baremetal}
subjects:
  - {kind: ServiceAccount, name: anyvip-baremetal, namespace: anyvip-system}
