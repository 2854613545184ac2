apiVersion: v1
kind: ServiceAccount
metadata:
  name: anyvip-agent
  namespace: anyvip-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: anyvip-agent
rules:
  - apiGroups: [anyvip.dev]
    resources: [bgppeers, vipadvertisements]
    verbs: [list, watch]
  # agent-policy.yaml narrows the writes to the agent's own node. Where owner references
  # are guarded, as on OpenShift, changing one takes the right to delete.
  - apiGroups: [anyvip.dev]
    resources: [bgpnodestates]
    verbs: [get, create, update, delete]
  - apiGroups: [""]
    resources: [nodes, namespaces]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: anyvip-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: anyvip-agent}
subjects:
  - {kind: ServiceAccount, name: anyvip-agent, namespace: anyvip-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: anyvip-agent
  namespace: anyvip-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
  # The deletion of its account or namespace tells an agent that anyvip is uninstalled.
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [anyvip-agent]
    verbs: [list, watch]
  # OpenShift: no narrower built-in SCC allows NET_ADMIN. The pod itself is not privileged.
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: anyvip-agent
  namespace: anyvip-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: anyvip-agent}
subjects:
  - {kind: ServiceAccount, name: anyvip-agent, namespace: anyvip-system}
