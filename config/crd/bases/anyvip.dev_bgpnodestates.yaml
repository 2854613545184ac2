---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: bgpnodestates.anyvip.dev
spec:
  group: anyvip.dev
  names:
    categories:
    - anyvip
    kind: BGPNodeState
    listKind: BGPNodeStateList
    plural: bgpnodestates
    singular: bgpnodestate
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.problems[0].reason
      name: Problem
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          BGPNodeState is one node's view of its sessions and VIPs. It has the Node's
          name, and only that node's agent writes it, when something changes.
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
          status:
            description: NodeStatus is what an agent reports, to the API and on its
              control socket.
            properties:
              macs:
                description: MACs are the hardware addresses of the node's physical
                  links.
                items:
                  type: string
                type: array
              node:
                description: Node is the node's name.
                type: string
              problems:
                description: Problems are faults that belong to no one session or
                  VIP.
                items:
                  description: Problem is a fault in the node's configuration or surroundings.
                  properties:
                    generation:
                      description: Generation is the version of that object that is
                        not in force.
                      format: int64
                      type: integer
                    kind:
                      description: Kind is the kind of the object at fault, if there
                        is one.
                      type: string
                    message:
                      description: Message gives it in plain words.
                      type: string
                    name:
                      description: Name is that object's name.
                      type: string
                    reason:
                      description: Reason is the kind of fault.
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                type: array
              sessions:
                description: Sessions has an entry for each neighbour of each BGPPeer
                  that applies here.
                items:
                  description: SessionStatus describes one BGP session.
                  properties:
                    address:
                      description: Address is the neighbour's address, once known.
                      type: string
                    bfd:
                      description: BFD is Up, Down or Off.
                      type: string
                    from:
                      description: 'From says where the BGPPeer came from: file, API,
                        or stored for the agent''s copy of its last valid version.'
                      type: string
                    generation:
                      description: Generation is the version of the BGPPeer in force;
                        0 if it comes from a file.
                      format: int64
                      type: integer
                    gracefulRestart:
                      description: GracefulRestart is true if both ends offered it.
                      type: boolean
                    interface:
                      description: Interface is the link to the neighbour.
                      type: string
                    leftOut:
                      description: |-
                        LeftOut lists up to 100 ranges, lowest first, of the addresses for which the
                        peer's prefix limit leaves no room. A range may span unused addresses.
                      items:
                        type: string
                      type: array
                    localASN:
                      description: LocalASN is this node's AS number.
                      format: int64
                      type: integer
                    localAddress:
                      description: LocalAddress is this node's end of the session.
                      type: string
                    message:
                      description: Message gives the reason in plain words.
                      type: string
                    peer:
                      description: Peer is the BGPPeer's name.
                      type: string
                    peerASN:
                      description: PeerASN is the AS number that the neighbour gave.
                      format: int64
                      type: integer
                    reason:
                      description: Reason says why the session is down or, if established,
                        what it lacks.
                      type: string
                    since:
                      description: Since is when the state last changed.
                      format: date-time
                      type: string
                    state:
                      description: State is Established or Down.
                      type: string
                  required:
                  - bfd
                  - localASN
                  - peer
                  - state
                  type: object
                type: array
              siblings:
                description: Siblings describes the other nodes to which this one
                  passes packets.
                properties:
                  address:
                    description: Address is one at which siblings reach this node.
                    type: string
                  message:
                    description: Message gives the reason in plain words.
                    type: string
                  nodes:
                    description: Nodes lists the siblings. The API has only those
                      with a reason, and at most 20.
                    items:
                      description: SiblingStatus describes one sibling.
                      properties:
                        address:
                          description: Address is where the sibling is reached.
                          type: string
                        announced:
                          description: Announced counts those of them for which the
                            sibling is healthy and has a route.
                          format: int32
                          type: integer
                        message:
                          description: Message gives the reason in plain words.
                          type: string
                        name:
                          description: Name is the name that the sibling's agent gives.
                          type: string
                        reason:
                          description: Reason says what is wrong between the two nodes.
                          type: string
                        shared:
                          description: Shared counts the VIPs that both nodes serve.
                            All Services count as one.
                          format: int32
                          type: integer
                      required:
                      - address
                      - name
                      type: object
                    type: array
                  reachable:
                    description: Reachable counts the siblings to which the node can
                      pass packets.
                    format: int32
                    type: integer
                  reason:
                    description: Reason says what keeps the node from finding siblings,
                      or from passing packets to them.
                    type: string
                type: object
              version:
                description: Version is the agent's version.
                type: string
              vips:
                description: |-
                  VIPs has an entry for each address of each VIPAdvertisement. All its
                  Services of one IP family have one entry.
                items:
                  description: VIPStatus describes one address on one node.
                  properties:
                    address:
                      description: Address is the VIP, a network, services/IPv4 or
                        services/IPv6.
                      type: string
                    advertisement:
                      description: Advertisement is the VIPAdvertisement's name.
                      type: string
                    announcingSiblings:
                      description: AnnouncingSiblings counts the siblings that announce
                        it. Only the agent's control socket has this, and the API
                        does not.
                      format: int32
                      type: integer
                    checks:
                      description: |-
                        Checks has the last result of each health check. The API has them only
                        from a node with at most 200 entries here.
                      items:
                        description: CheckStatus is the last result of a health check,
                          after its failureThreshold.
                        properties:
                          message:
                            description: Message is what the probe saw, such as "HTTP
                              503".
                            type: string
                          passing:
                            description: Passing is true if the check passes.
                            type: boolean
                          reason:
                            description: Reason says how it fails.
                            type: string
                          target:
                            description: Target is the URL or TCP address.
                            type: string
                        required:
                        - passing
                        - target
                        type: object
                      type: array
                    from:
                      description: 'From says where the VIPAdvertisement came from:
                        file, API, or stored for the agent''s copy of its last valid
                        version.'
                      type: string
                    generation:
                      description: Generation is the version of the VIPAdvertisement
                        in force; 0 if it comes from a file.
                      format: int64
                      type: integer
                    held:
                      description: |-
                        Held lists up to 20 Service addresses that this node does not announce,
                        although their endpoints would allow it.
                      items:
                        description: HeldAddress is a Service's address that a node
                          holds back.
                        properties:
                          address:
                            description: Address is the Service's address, or a block
                              of such addresses.
                            type: string
                          message:
                            description: Message gives the reason in plain words.
                            type: string
                          reason:
                            description: Reason says why it is not announced.
                            type: string
                        required:
                        - address
                        - message
                        - reason
                        type: object
                      type: array
                    message:
                      description: Message gives the reason in plain words.
                      type: string
                    owner:
                      description: Owner names the node that draws the VIP's traffic
                        at layer 2 or in PowerVS.
                      type: string
                    passesTo:
                      description: PassesTo names up to three of the siblings that
                        get the new connections which still reach this node.
                      items:
                        type: string
                      type: array
                    peers:
                      description: Peers names the BGPPeers that have the route.
                      items:
                        type: string
                      type: array
                    podNetwork:
                      description: PodNetwork is true of the node's own pod network,
                        which a drain leaves announced.
                      type: boolean
                    rank:
                      description: Rank is how many steps below normal an announced
                        route is, by standby and preferredNodes.
                      format: int32
                      type: integer
                    reason:
                      description: Reason says why the state is not Announced or,
                        if it is, why clients cannot reach the address here.
                      type: string
                    since:
                      description: Since is when the state last changed.
                      format: date-time
                      type: string
                    state:
                      description: State is Announced, Draining, Withdrawn or LastResort.
                      type: string
                    subnets:
                      description: Subnets are those in which the node answers for
                        Services' addresses at layer 2.
                      items:
                        type: string
                      type: array
                  required:
                  - address
                  - advertisement
                  - state
                  type: object
                type: array
            required:
            - node
            - version
            type: object
        type: object
    served: true
    storage: true
    subresources: {}
