# All agents share one service account, so RBAC cannot tell them apart. The token
# of a pod also names its node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: anyvip-agent-own-state
spec:
  failurePolicy: Fail
  # Compared whole by GitOps tools, so its defaults are spelled out.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [anyvip.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [bgpnodestates]
        scope: Cluster
  matchConditions:
    - name: agent
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:anyvip-agent$')
  validations:
    - expression: >-
        (oldObject == null ? object : oldObject).metadata.name in
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
      message: an agent may write only the BGPNodeState of the node that its token is bound to
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: anyvip-agent-own-state
spec:
  policyName: anyvip-agent-own-state
  validationActions: [Deny]
