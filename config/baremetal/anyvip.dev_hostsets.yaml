---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: hostsets.anyvip.dev
spec:
  group: anyvip.dev
  names:
    categories:
    - anyvip
    kind: HostSet
    listKind: HostSetList
    plural: hostsets
    singular: hostset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.provisionedReplicas
      name: Provisioned
      type: integer
    - jsonPath: .spec.image
      name: Image
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Detail
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          HostSet keeps a number of BareMetalHosts of its namespace provisioned. Scaling
          it down or deleting it wipes hosts. Any other edit reaches only the hosts that
          are provisioned afterwards.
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
            description: HostSetSpec says how many hosts, which ones, and what they
              boot.
            properties:
              agent:
                description: Agent makes Linux hosts announce VIPs.
                properties:
                  download:
                    description: |-
                      Download says where hosts get anyvip-agent. Left out, the OS image or the
                      user data must provide /usr/local/bin/anyvip-agent.
                    properties:
                      sha256:
                        description: SHA256 is the program's checksum, in hex.
                        pattern: ^[0-9a-fA-F]{64}$
                        type: string
                      url:
                        description: URL is http or https.
                        pattern: ^https?://
                        type: string
                    required:
                    - sha256
                    - url
                    type: object
                  peerSelector:
                    description: |-
                      PeerSelector picks, by their labels, the cluster's BGPPeers that hosts
                      get. Left out, all. The Secrets that they name are read from this namespace.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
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
                  vipAdvertisements:
                    description: VIPAdvertisements exist on these hosts only, not
                      in the cluster.
                    items:
                      description: HostAdvertisement is a VIPAdvertisement that a
                        set's hosts carry.
                      properties:
                        name:
                          maxLength: 63
                          type: string
                        spec:
                          description: |-
                            Spec is that of a VIPAdvertisement with addresses. The manager validates
                            it, since the rules for a whole list would pass the API server's cost limit.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                      - spec
                      type: object
                    maxItems: 64
                    minItems: 1
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                required:
                - vipAdvertisements
                type: object
              dns:
                description: DNS lists the addresses of name servers.
                items:
                  type: string
                maxItems: 8
                type: array
              hostSelector:
                description: |-
                  HostSelector narrows the choice among hosts labelled anyvip.dev/pool. It
                  sees their labels, and switch.anyvip.dev/NAME for each of their switches.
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
              image:
                description: Image names an OSImage in this namespace.
                minLength: 1
                type: string
              maxReplacements:
                default: 3
                description: |-
                  MaxReplacements is how many hosts that failed to provision may be set
                  aside and replaced.
                format: int32
                minimum: 0
                type: integer
              minimum:
                description: Minimum is the least hardware that will do.
                properties:
                  cpus:
                    description: CPUs counts logical processors.
                    format: int32
                    type: integer
                  disk:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Disk is the size of the largest disk, such as 900G.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                  memory:
                    anyOf:
                    - type: integer
                    - type: string
                    description: Memory is a size such as 64Gi.
                    pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                    x-kubernetes-int-or-string: true
                type: object
              networks:
                description: Networks are each host's networks. Left out, the image's
                  default applies, usually DHCP.
                items:
                  description: HostNetwork is one network of each host, on a NIC,
                    a bond, or a VLAN of either.
                  properties:
                    bond:
                      description: Bond joins the NICs. Networks on the same NICs
                        share the bond.
                      enum:
                      - active-backup
                      - 802.3ad
                      type: string
                    dhcp4:
                      description: DHCP4 gets an IPv4 address by DHCP.
                      type: boolean
                    dhcp6:
                      description: DHCP6 gets an IPv6 address by router advertisements
                        and DHCPv6.
                      type: boolean
                    interfaces:
                      description: |-
                        Interfaces are names or shell patterns of NICs, as inspection named them.
                        Without bond they must match exactly one NIC.
                      items:
                        type: string
                      maxItems: 8
                      minItems: 1
                      type: array
                    mtu:
                      description: MTU is 1500 by default.
                      format: int32
                      maximum: 9216
                      minimum: 1280
                      type: integer
                    name:
                      description: Name tells the networks apart in messages.
                      maxLength: 63
                      type: string
                    ranges:
                      description: |-
                        Ranges give each host one static address of each family that they hold,
                        from the first range that selects the host and has one free.
                      items:
                        description: AddressRange is a run of static addresses in
                          one subnet.
                        properties:
                          from:
                            description: From is the first address.
                            type: string
                          gateway:
                            description: Gateway is the next hop of the default route.
                            type: string
                          hostSelector:
                            description: HostSelector limits the range to some hosts,
                              such as those of one rack.
                            properties:
                              matchExpressions:
                                description: matchExpressions is a list of label selector
                                  requirements. The requirements are ANDed.
                                items:
                                  description: |-
                                    A label selector requirement is a selector that contains values, a key, and an operator that
                                    relates the key and values.
                                  properties:
                                    key:
                                      description: key is the label key that the selector
                                        applies to.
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
                          routes:
                            description: Routes are further routes. Windows takes
                              none.
                            items:
                              description: HostRoute is a static route.
                              properties:
                                to:
                                  description: To is a prefix.
                                  type: string
                                via:
                                  description: Via is the next hop.
                                  type: string
                              required:
                              - to
                              - via
                              type: object
                            maxItems: 32
                            type: array
                          subnet:
                            description: Subnet is a prefix such as 10.1.0.0/24.
                            type: string
                          to:
                            description: To is the last address.
                            type: string
                        required:
                        - from
                        - subnet
                        - to
                        type: object
                      maxItems: 256
                      type: array
                    vlan:
                      description: VLAN tags the network.
                      format: int32
                      maximum: 4094
                      minimum: 1
                      type: integer
                  required:
                  - interfaces
                  - name
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              rackLabel:
                description: |-
                  RackLabel is the label of hosts whose values the set spreads over. Left
                  out, hosts that are cabled to the same switches count as one rack.
                type: string
              replicas:
                description: |-
                  Replicas is the number of hosts. It has no default, so that leaving it
                  out of an edit cannot wipe any.
                format: int32
                maximum: 2000
                minimum: 0
                type: integer
              userDataSecretRef:
                description: |-
                  UserDataSecretRef, in this namespace, holds an Ignition config for CoreOS,
                  or user data for cloud-init or cloudbase-init.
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
            required:
            - image
            - replicas
            type: object
          status:
            description: HostSetStatus is derived from the hosts; nothing is kept
              only here.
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
              hosts:
                description: Hosts lists the set's hosts, and those that it has set
                  aside as failed.
                items:
                  description: HostStatus describes one host of a set.
                  properties:
                    addresses:
                      description: Addresses are the host's static addresses.
                      items:
                        type: string
                      type: array
                    error:
                      description: Error is what is wrong with the host, if anything.
                      type: string
                    name:
                      description: Name is the BareMetalHost's name.
                      type: string
                    phase:
                      description: Phase is Claimed, Provisioning, Provisioned, Releasing
                        or Failed.
                      type: string
                    rack:
                      description: Rack is the value of rackLabel, or else the host's
                        switches.
                      type: string
                  required:
                  - name
                  - phase
                  type: object
                type: array
              provisionedReplicas:
                description: ProvisionedReplicas counts the hosts whose image is written.
                format: int32
                type: integer
              replicas:
                description: Replicas counts the set's hosts, less those that it is
                  releasing.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
