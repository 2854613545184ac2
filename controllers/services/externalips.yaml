# A service proxy captures all traffic to a Service's externalIPs, on every node, so whoever
# may set them to a VIP can take it over. externalips.go adds the validations that list anyvip's addresses.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: anyvip-external-ips
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [services]
        scope: Namespaced
  variables:
    - name: added
      expression: object.spec.?externalIPs.orValue([]).filter(a, oldObject == null || !(a in oldObject.spec.?externalIPs.orValue([])))
    - name: trusted
      expression: authorizer.group('anyvip.dev').resource('externalips').namespace(request.namespace).check('use').allowed()
  validations:
    - expression: variables.added.all(a, isIP(a)) || variables.trusted
      message: write each externalIP in its plain form, with no leading zeros and not IPv4-mapped
      reason: Forbidden
