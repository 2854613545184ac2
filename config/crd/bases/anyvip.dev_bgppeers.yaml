---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: bgppeers.anyvip.dev
spec:
  group: anyvip.dev
  names:
    categories:
    - anyvip
    kind: BGPPeer
    listKind: BGPPeerList
    plural: bgppeers
    singular: bgppeer
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.address
      name: Address
      type: string
    - jsonPath: .spec.interface
      name: Interface
      priority: 1
      type: string
    - jsonPath: .spec.peerASN
      name: Peer ASN
      type: integer
    - jsonPath: .spec.localASN
      name: Local ASN
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.summary
      name: Status
      type: string
    - jsonPath: .status.conditions[?(@.type=="Degraded")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Degraded")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          BGPPeer is a switch or route reflector that nodes announce to. It applies to
          the nodes that can reach it directly, so one list serves every rack.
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
            description: |-
              BGPPeerSpec says where the peer is and how to talk to it. Set exactly one of
              address, interface and defaultGateway.
            properties:
              acceptDefaultRoute:
                description: |-
                  AcceptDefaultRoute installs the default route that this peer sends, and
                  nothing else, in the node's kernel.
                type: boolean
              address:
                description: |-
                  Address is the peer's IPv4 or IPv6 address. A link-local address needs
                  its interface, as in fe80::1%ens1.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be one IPv4 or IPv6 address, with no prefix length,
                    port, spaces or leading zeros, and not IPv4-mapped
                  rule: self == "" || isIP(self.split("%")[0])
                - message: must be a unicast address
                  rule: '!isIP(self.split("%")[0]) || [ip(self.split("%")[0])].all(a,
                    a.isGlobalUnicast() || a.isLinkLocalUnicast() || a.isLoopback())'
                - message: an IPv6 link-local address, and no other, takes its interface,
                    as in fe80::1%ens1
                  rule: '!isIP(self.split("%")[0]) || (self.contains(":") && ip(self.split("%")[0]).isLinkLocalUnicast()
                    ? self.matches("^[^%]+%[A-Za-z0-9_.-]{1,15}$") : !self.contains("%"))'
              bfd:
                default: {}
                description: |-
                  BFD detects a dead link or node in a fraction of a second. It is on by
                  default, and does no harm if the peer does not answer it.
                properties:
                  enabled:
                    default: true
                    description: Enabled is true by default.
                    type: boolean
                  interval:
                    default: 150ms
                    description: Interval between packets, from 10ms to 10s. The default
                      is 150ms.
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a duration from 10ms to 10s, with a unit
                      rule: string(self) == "" || duration(string(self)) >= duration("10ms")
                        && duration(string(self)) <= duration("10s")
                  multiplier:
                    default: 3
                    description: Multiplier is how many missed packets mean failure,
                      from 2 to 255. The default is 3.
                    format: int32
                    maximum: 255
                    minimum: 2
                    type: integer
                type: object
              defaultGateway:
                description: DefaultGateway peers with each of the node's default
                  gateways.
                type: boolean
              gracefulRestartTime:
                default: 5s
                description: |-
                  GracefulRestartTime is how long the peer keeps our routes while the agent
                  is replaced or restarts. Whole seconds up to 1h; the default is 5s, and 0 is off.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be whole seconds from 0s to 1h, with a unit
                  rule: string(self) == "" || duration(string(self)) >= duration("0s")
                    && duration(string(self)) <= duration("1h") && int(duration(string(self)))
                    % 1000000000 == 0
              holdTime:
                default: 9s
                description: HoldTime ends a silent session. Whole seconds from 3s
                  to 1h; the default is 9s.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be whole seconds from 3s to 1h, with a unit
                  rule: string(self) == "" || duration(string(self)) >= duration("3s")
                    && duration(string(self)) <= duration("1h") && int(duration(string(self)))
                    % 1000000000 == 0
              interface:
                description: |-
                  Interface peers, unnumbered, with the router on each link whose name
                  matches this shell pattern, such as "ens*".
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a link's name, or a pattern such as "ens*" or "eth[0-3]"
                  rule: self.matches(r"^([A-Za-z0-9_.*?-]|\[([A-Za-z0-9](-[A-Za-z0-9])?)+\])*$")
              keepaliveTime:
                description: KeepaliveTime is from 1s to half of holdTime; the default
                  is a third of it.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a duration from 1s to 30m, with a unit
                  rule: string(self) == "" || duration(string(self)) >= duration("1s")
                    && duration(string(self)) <= duration("30m")
              localASN:
                description: |-
                  LocalASN is the nodes' AS number. It is required unless localASNFrom is set,
                  and then serves the nodes that lack that label or annotation.
                format: int64
                maximum: 4294967294
                minimum: 1
                type: integer
                x-kubernetes-validations:
                - message: 'is reserved (AS_TRANS): write the real 4-byte AS number'
                  rule: self != 23456
              localASNFrom:
                description: LocalASNFrom takes each node's AS number from its Node.
                properties:
                  annotation:
                    description: Annotation is an annotation's key.
                    maxLength: 317
                    type: string
                    x-kubernetes-validations:
                    - message: must be a key such as example.com/asn
                      rule: self == "" || !format.qualifiedName().validate(self.lowerAscii()).hasValue()
                  label:
                    description: Label is a label's key. The agent's --node-labels
                      count too, so it works before the Node exists.
                    maxLength: 317
                    type: string
                    x-kubernetes-validations:
                    - message: must be a key such as example.com/asn
                      rule: self == "" || !format.qualifiedName().validate(self).hasValue()
                type: object
                x-kubernetes-validations:
                - message: set exactly one of label and annotation
                  rule: (self.?label.orValue("") != "") != (self.?annotation.orValue("")
                    != "")
              maxPrefixes:
                description: |-
                  MaxPrefixes is how many routes of each IP family the peer takes from one node. The node sends
                  no more, and static VIPs first. Without it, the node learns the limit when the peer ends a session for it.
                format: int32
                minimum: 1
                type: integer
              med:
                description: |-
                  MED is the MULTI_EXIT_DISC of all routes sent to this peer. Among routes of
                  one rank and AS, switches prefer the lowest. Left out, none is sent.
                format: int64
                maximum: 4294967295
                minimum: 0
                type: integer
              multihop:
                description: |-
                  Multihop reaches the address through routers. The peer then applies to
                  every selected node.
                type: boolean
              nodeSelector:
                description: NodeSelector further limits the nodes that use this peer.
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
              passive:
                description: Passive waits for the peer to dial the node, and never
                  dials.
                type: boolean
              passwordSecretRef:
                description: |-
                  PasswordSecretRef holds the TCP-MD5 password, of at most 80 bytes. Until
                  it exists, no session is opened. If it is deleted, the last password stays in use.
                properties:
                  key:
                    description: Key within the Secret.
                    maxLength: 253
                    pattern: ^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$
                    type: string
                  name:
                    description: Name of the Secret.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                required:
                - key
                - name
                type: object
              peerASN:
                description: |-
                  PeerASN is the peer's AS number. Equal to localASN, it makes the session
                  iBGP. Left out, any AS but our own is accepted.
                format: int64
                maximum: 4294967294
                minimum: 1
                type: integer
                x-kubernetes-validations:
                - message: 'is reserved (AS_TRANS): write the real 4-byte AS number'
                  rule: self != 23456
              port:
                default: 179
                description: Port is the peer's TCP port or, with passive, the node's.
                  The default is 179.
                format: int32
                maximum: 65535
                minimum: 1
                type: integer
              prependASN:
                default: 65534
                description: |-
                  PrependASN is the unused AS number that lengthens the path of a less
                  preferred route over iBGP. The default is 65534.
                format: int64
                maximum: 4294967294
                minimum: 1
                type: integer
                x-kubernetes-validations:
                - message: 'is reserved (AS_TRANS): write the real 4-byte AS number'
                  rule: self != 23456
              routerID:
                description: |-
                  RouterID is the BGP identifier, written as an IPv4 address. Nodes in one AS must not
                  share one, so use it with a nodeSelector. The default is the session's own IPv4 address.
                maxLength: 15
                type: string
                x-kubernetes-validations:
                - message: must be an IPv4 address other than 0.0.0.0
                  rule: self == "" || isIP(self) && ip(self).family() == 4 && self
                    != "0.0.0.0"
              routerIDFrom:
                description: |-
                  RouterIDFrom takes each node's router ID from its Node. A node that lacks the
                  label or annotation uses routerID, or the default.
                properties:
                  annotation:
                    description: Annotation is an annotation's key.
                    maxLength: 317
                    type: string
                    x-kubernetes-validations:
                    - message: must be a key such as example.com/asn
                      rule: self == "" || !format.qualifiedName().validate(self.lowerAscii()).hasValue()
                  label:
                    description: Label is a label's key. The agent's --node-labels
                      count too, so it works before the Node exists.
                    maxLength: 317
                    type: string
                    x-kubernetes-validations:
                    - message: must be a key such as example.com/asn
                      rule: self == "" || !format.qualifiedName().validate(self).hasValue()
                type: object
                x-kubernetes-validations:
                - message: set exactly one of label and annotation
                  rule: (self.?label.orValue("") != "") != (self.?annotation.orValue("")
                    != "")
              sourceSubnet:
                description: |-
                  SourceSubnet picks the node's own address for the session. The peer
                  applies only to nodes that have an address in it.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a subnet such as 10.1.0.0/24
                  rule: self == "" || isCIDR(self)
            type: object
            x-kubernetes-validations:
            - message: set exactly one of address, interface and defaultGateway
              rule: '[self.?address.orValue("") != "", self.?interface.orValue("")
                != "", self.?defaultGateway.orValue(false)].exists_one(set, set)'
            - fieldPath: .multihop
              message: needs a routable address
              rule: '!self.?multihop.orValue(false) || self.?address.orValue("") !=
                "" && !self.address.contains("%")'
            - fieldPath: .acceptDefaultRoute
              message: a multihop peer cannot be a gateway
              rule: '!self.?multihop.orValue(false) || !self.?acceptDefaultRoute.orValue(false)'
            - fieldPath: .sourceSubnet
              message: an unnumbered peer uses the link-local address
              rule: self.?sourceSubnet.orValue("") == "" || self.?interface.orValue("")
                == ""
            - fieldPath: .sourceSubnet
              message: must be of the same IP family as address
              rule: self.?sourceSubnet.orValue("") == "" || self.?address.orValue("")
                == "" || self.sourceSubnet.contains(":") == self.address.contains(":")
            - fieldPath: .localASN
              message: set the nodes' AS number, or localASNFrom
              reason: FieldValueRequired
              rule: has(self.localASN) || has(self.localASNFrom)
            - fieldPath: .prependASN
              message: must differ from localASN, or the peer drops less preferred
                routes as loops
              rule: '!has(self.peerASN) || !has(self.localASN) || self.peerASN !=
                self.localASN || self.prependASN != self.localASN'
            - fieldPath: .keepaliveTime
              message: must be at most half of holdTime
              rule: '!has(self.keepaliveTime) || string(self.keepaliveTime) == ""
                || duration(string(self.keepaliveTime)) + duration(string(self.keepaliveTime))
                <= duration(string(self.holdTime) == "" ? "9s" : string(self.holdTime))'
          status:
            default:
              observedGeneration: -1
            description: BGPPeerStatus sums up the nodes' sessions with this peer.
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
              observedGeneration:
                description: ObservedGeneration is the version of the spec that this
                  status describes.
                format: int64
                type: integer
              summary:
                description: Summary counts the established sessions, as in "6/6 sessions".
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
