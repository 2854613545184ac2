---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: addresspools.anyvip.dev
spec:
  group: anyvip.dev
  names:
    categories:
    - anyvip
    kind: AddressPool
    listKind: AddressPoolList
    plural: addresspools
    singular: addresspool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cidrs
      name: CIDRs
      type: string
    - jsonPath: .spec.autoAssign
      name: Auto
      type: boolean
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          AddressPool holds addresses for LoadBalancer Services of class anyvip.dev/bgp.
          Editing or deleting a pool takes no address from a Service.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: AddressPoolSpec says which addresses Services may have, and
              which Services.
            properties:
              assignEdgeAddresses:
                description: |-
                  AssignEdgeAddresses also gives out IPv4 addresses that end in .0 or .255, and the first
                  address of an IPv6 network. Otherwise only a Service that asks for such an address gets it.
                type: boolean
              autoAssign:
                default: true
                description: |-
                  AutoAssign, true by default, gives addresses to Services that ask for
                  neither this pool nor an address in it.
                type: boolean
              cidrs:
                description: |-
                  CIDRs are up to 64 IPv4 or IPv6 networks, such as 10.200.1.0/24, or ranges,
                  such as 10.200.2.10-10.200.2.99.
                items:
                  maxLength: 93
                  type: string
                  x-kubernetes-validations:
                  - message: must be a routable network no larger than a /8, such
                      as 10.200.1.0/24, with no host bits set; one address is a /32
                      or /128
                    rule: self.contains("-") || isCIDR(self) && cidr(self) == cidr(self).masked()
                      && cidr(self).ip().isGlobalUnicast() && cidr(self).prefixLength()
                      >= 8
                  - message: must be a range of two whole routable addresses within
                      one /8, such as 10.200.1.10-10.200.1.99
                    rule: '!self.contains("-") || self.matches("^ *[^ -]+ *- *[^ -]+
                      *$") && isIP(self.find("[^ -]+")) && isIP(self.trim().find("[^
                      -]+$")) && ip(self.find("[^ -]+")).isGlobalUnicast() && ip(self.trim().find("[^
                      -]+$")).isGlobalUnicast() && cidr(self.find("[^ -]+") + "/8").containsIP(ip(self.trim().find("[^
                      -]+$")))'
                  - message: ends before it begins
                    rule: '!self.matches(r"^ *[0-9.]{7,15} *- *[0-9.]{7,15} *$") ||
                      [self.findAll("[0-9]{1,3}", 8)].all(n, size(n) < 8 || (int(n[5])
                      - int(n[1])) * 65536 + (int(n[6]) - int(n[2])) * 256 + int(n[7])
                      >= int(n[3]))'
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-validations:
                - message: must not overlap
                  rule: self.all(a, !isCIDR(a) || self.exists_one(b, isCIDR(b) &&
                    cidr(b).containsCIDR(cidr(a))))
              namespaceSelector:
                description: NamespaceSelector picks the namespaces whose Services
                  may use the pool. Left out, all may.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              priority:
                description: |-
                  Priority, from 1 to 1000000, orders the pools that a Service could get an address from. The
                  lowest number is tried first, and pools with no priority last.
                format: int32
                maximum: 1000000
                minimum: 1
                type: integer
              serviceSelector:
                description: ServiceSelector picks, by their labels, the Services
                  that may use the pool. Left out, all may.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              shareAcrossNamespaces:
                description: ShareAcrossNamespaces lets Services of different namespaces
                  share an address, if they have the same sharing key.
                type: boolean
            required:
            - cidrs
            type: object
          status:
            default:
              observedGeneration: -1
            description: AddressPoolStatus tells how much of a pool is used.
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              ipv4:
                description: IPv4 counts the pool's IPv4 addresses, if it has any.
                properties:
                  free:
                    description: Free can still be given out. Each network counts
                      for 2^40 at most.
                    format: int64
                    type: integer
                  used:
                    description: Used are held by Services, or by a static VIP, a
                      node or a peer.
                    format: int64
                    type: integer
                required:
                - free
                - used
                type: object
              ipv6:
                description: IPv6 counts the pool's IPv6 addresses, if it has any.
                properties:
                  free:
                    description: Free can still be given out. Each network counts
                      for 2^40 at most.
                    format: int64
                    type: integer
                  used:
                    description: Used are held by Services, or by a static VIP, a
                      node or a peer.
                    format: int64
                    type: integer
                required:
                - free
                - used
                type: object
              observedGeneration:
                description: ObservedGeneration is the version of the spec that this
                  status describes.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
