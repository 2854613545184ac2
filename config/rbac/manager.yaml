apiVersion: v1
kind: ServiceAccount
metadata:
  name: anyvip-manager
  namespace: anyvip-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: anyvip-manager
rules:
  - apiGroups: [anyvip.dev]
    resources: [bgppeers, vipadvertisements, bgpnodestates]
    verbs: [list, watch]
  - apiGroups: [anyvip.dev]
    resources: [bgppeers/status, vipadvertisements/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # A Node gets its rack's labels, and is drained, from its Metal3 host.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  - apiGroups: [metal3.io]
    resources: [baremetalhosts, hardwaredata]
    verbs: [list, watch]
  # Events about cluster-scoped objects are kept outside the manager's namespace.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: anyvip-manager
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: anyvip-manager}
subjects:
  - {kind: ServiceAccount, name: anyvip-manager, namespace: anyvip-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: anyvip-manager
  namespace: anyvip-system
rules:
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [anyvip-agent]
    verbs: [list, watch, create, patch]
  # With --replicas the manager scales itself.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [anyvip-manager]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [anyvip-manager]
    verbs: [patch]
  # The agents' account owns their DaemonSet.
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [anyvip-agent]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  # The siblings' key, and where they find each other. A right to create cannot be limited by name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [anyvip-siblings]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [anyvip-sibling-addresses]
    verbs: [get, update]
  # Leader election.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [anyvip-manager]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: anyvip-manager
  namespace: anyvip-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: anyvip-manager}
subjects:
  - {kind: ServiceAccount, name: anyvip-manager, namespace: anyvip-system}
