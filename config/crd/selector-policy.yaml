# The syntax of label selectors. These rules cannot stand in the CRDs, where the
# standard selector type has no bounds from which to estimate their cost.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: anyvip-selectors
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
        operations: [CREATE, UPDATE]
        resources: [bgppeers, vipadvertisements, addresspools]
        scope: Cluster
  variables:
    - name: selectors
      expression: |-
        [object.spec.?nodeSelector.orValue({}), object.spec.?peerSelector.orValue({}),
          object.spec.?namespaceSelector.orValue({}), object.spec.?serviceSelector.orValue({}), object.spec.?services.?selector.orValue({})]
  validations:
    - expression: |-
        variables.selectors.all(s,
          s.?matchLabels.orValue({}).all(k, !format.qualifiedName().validate(k).hasValue()) &&
          s.?matchExpressions.orValue([]).all(e, !format.qualifiedName().validate(e.key).hasValue()))
      message: each key in a nodeSelector, peerSelector, namespaceSelector, serviceSelector or services.selector must be a valid label name
    - expression: |-
        variables.selectors.all(s,
          s.?matchLabels.orValue({}).all(k, !format.labelValue().validate(s.matchLabels[k]).hasValue()) &&
          s.?matchExpressions.orValue([]).all(e, e.?values.orValue([]).all(v, !format.labelValue().validate(v).hasValue())))
      message: each value in a nodeSelector, peerSelector, namespaceSelector, serviceSelector or services.selector must be a valid label value
    - expression: |-
        variables.selectors.all(s, s.?matchExpressions.orValue([]).all(e,
          e.operator in (size(e.?values.orValue([])) > 0 ? ['In', 'NotIn'] : ['Exists', 'DoesNotExist'])))
      message: each operator in a nodeSelector, peerSelector, namespaceSelector, serviceSelector or services.selector must be In or NotIn, with values, or Exists or DoesNotExist, without
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: anyvip-selectors
spec:
  policyName: anyvip-selectors
  validationActions: [Deny]
