# The manager writes the policy, which keeps anyvip's addresses out of Services' externalIPs.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: anyvip-external-ips
spec:
  policyName: anyvip-external-ips
  validationActions: [Deny]
---
# Bind this to those who may use anyvip's addresses as externalIPs. Cluster administrators need no binding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: anyvip-external-ips
rules:
  - apiGroups: [anyvip.dev]
    resources: [externalips]
    verbs: [use]
