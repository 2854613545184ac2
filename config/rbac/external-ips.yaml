# A service proxy captures all traffic to a Service's externalIPs, on every node,
# so whoever may set them can take over any VIP. That includes VIPs that only the
# nodes' files name, and so no list of addresses could make them safe.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: anyvip-external-ips
spec:
  failurePolicy: Fail
  # Compared whole by GitOps tools, so its defaults are spelled out.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [services]
        scope: Namespaced
  validations:
    - expression: >-
        object.spec.?externalIPs.orValue([]).all(ip, oldObject != null && ip in oldObject.spec.?externalIPs.orValue([])) ||
        authorizer.group('anyvip.dev').resource('externalips').namespace(request.namespace).check('use').allowed()
      message: >-
        externalIPs can take over a VIP, so adding one needs the ClusterRole anyvip-external-ips;
        use type LoadBalancer with loadBalancerClass anyvip.dev/bgp instead
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: anyvip-external-ips
spec:
  policyName: anyvip-external-ips
  validationActions: [Deny]
---
# Bind this to those who may add externalIPs. Cluster administrators need no binding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: anyvip-external-ips
rules:
  - apiGroups: [anyvip.dev]
    resources: [externalips]
    verbs: [use]
