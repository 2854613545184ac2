# What Service VIPs need beyond manager.yaml and agent.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: anyvip-manager-services
rules:
  - apiGroups: [anyvip.dev]
    resources: [addresspools]
    verbs: [list, watch]
  - apiGroups: [anyvip.dev]
    resources: [addresspools/status]
    verbs: [update]
  # The patch sets the label by which the first version's agents watch.
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [services/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs]
    verbs: [list, watch]
  # The policy that external-ips.yaml binds, and its owner. Where owner references are
  # guarded, as on OpenShift, giving one to an existing object takes the right to delete.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies]
    resourceNames: [anyvip-external-ips]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [anyvip-external-ips]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: anyvip-manager-services
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: anyvip-manager-services}
subjects:
  - {kind: ServiceAccount, name: anyvip-manager, namespace: anyvip-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: anyvip-agent-services
rules:
  - apiGroups: [anyvip.dev]
    resources: [addresspools]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: anyvip-agent-services
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: anyvip-agent-services}
subjects:
  - {kind: ServiceAccount, name: anyvip-agent, namespace: anyvip-system}
