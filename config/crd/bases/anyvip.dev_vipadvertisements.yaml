---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: vipadvertisements.anyvip.dev
spec:
  group: anyvip.dev
  names:
    categories:
    - anyvip
    kind: VIPAdvertisement
    listKind: VIPAdvertisementList
    plural: vipadvertisements
    shortNames:
    - vip
    - vips
    singular: vipadvertisement
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.addresses
      name: Addresses
      type: string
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
          VIPAdvertisement makes the selected nodes announce addresses while their
          local health checks pass.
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
            description: VIPAdvertisementSpec says what to announce, from where, and
              when.
            properties:
              addresses:
                description: 'Addresses are the VIPs: up to 64 IPv4 or IPv6 addresses,
                  with no prefix length.'
                items:
                  maxLength: 45
                  type: string
                  x-kubernetes-validations:
                  - message: must be one routable unicast address, with no prefix
                      length, port, spaces or leading zeros, and not IPv4-mapped
                    rule: isIP(self) && ip(self).isGlobalUnicast()
                maxItems: 64
                type: array
                x-kubernetes-validations:
                - message: must hold no duplicate
                  rule: self.all(a, !isIP(a) || self.exists_one(b, isIP(b) && ip(a)
                    == ip(b)))
              alwaysHealthy:
                description: AlwaysHealthy announces addresses with no checks.
                type: boolean
              communities:
                description: |-
                  Communities, up to 32, are each "65000:100", a large "4200000001:1:2",
                  no-export or no-advertise.
                items:
                  maxLength: 32
                  type: string
                  x-kubernetes-validations:
                  - message: must be two 16-bit numbers ("65000:100"), three 32-bit
                      numbers ("4200000001:1:2"), no-export or no-advertise
                    rule: 'self in ["no-export", "no-advertise"] || self.matches("^[0-9]+(:[0-9]+){1,2}$")
                      && self.split(":", 3).all(n, int(n) <= (size(self.split(":"))
                      == 2 ? 65535 : 4294967295))'
                maxItems: 32
                type: array
              drainTime:
                default: 5s
                description: |-
                  DrainTime is how long a leaving node announces at the lowest preference
                  before it withdraws: up to 10m, by default 5s.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a duration from 0s to 10m, with a unit
                  rule: string(self) == "" || duration(string(self)) >= duration("0s")
                    && duration(string(self)) <= duration("10m")
              healthChecks:
                description: HealthChecks, up to 8, must all pass on a node for it
                  to announce.
                items:
                  description: HealthCheck probes a backend on the node itself. Set
                    exactly one of http, tcp and grpc.
                  properties:
                    failureThreshold:
                      description: |-
                        FailureThreshold is how many probes in a row must fail, from 1 to 1000.
                        The default is 2. A refused connection counts at once.
                      format: int32
                      maximum: 1000
                      minimum: 1
                      type: integer
                    grpc:
                      description: GRPC passes when the standard health service answers
                        SERVING.
                      properties:
                        ca:
                          description: CA verifies the server.
                          properties:
                            file:
                              description: |-
                                File is an absolute path that the agent can read. Agents of the DaemonSet
                                see only the host's /etc/anyvip.
                              maxLength: 512
                              type: string
                              x-kubernetes-validations:
                              - message: must be an absolute path
                                rule: self == "" || self.startsWith("/")
                            secretRef:
                              description: SecretRef names a key of a Secret.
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
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of file and secretRef
                            rule: (self.?file.orValue("") != "") != has(self.secretRef)
                        clientCert:
                          description: ClientCert is a PEM certificate to present.
                            It needs ca and clientKey.
                          properties:
                            file:
                              description: |-
                                File is an absolute path that the agent can read. Agents of the DaemonSet
                                see only the host's /etc/anyvip.
                              maxLength: 512
                              type: string
                              x-kubernetes-validations:
                              - message: must be an absolute path
                                rule: self == "" || self.startsWith("/")
                            secretRef:
                              description: SecretRef names a key of a Secret.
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
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of file and secretRef
                            rule: (self.?file.orValue("") != "") != has(self.secretRef)
                        clientKey:
                          description: ClientKey is the PEM key of clientCert.
                          properties:
                            file:
                              description: |-
                                File is an absolute path that the agent can read. Agents of the DaemonSet
                                see only the host's /etc/anyvip.
                              maxLength: 512
                              type: string
                              x-kubernetes-validations:
                              - message: must be an absolute path
                                rule: self == "" || self.startsWith("/")
                            secretRef:
                              description: SecretRef names a key of a Secret.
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
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of file and secretRef
                            rule: (self.?file.orValue("") != "") != has(self.secretRef)
                        headers:
                          description: Headers, up to 16, are sent as the call's metadata.
                          items:
                            description: Header is one header of a check's request.
                            properties:
                              name:
                                description: Name is any but those that frame the
                                  request, such as Content-Length.
                                maxLength: 64
                                pattern: ^[-_.A-Za-z0-9]+$
                                type: string
                                x-kubernetes-validations:
                                - message: frames the request, and cannot be set
                                  rule: '!(self.lowerAscii() in ["connection", "content-length",
                                    "keep-alive", "te", "trailer", "transfer-encoding",
                                    "upgrade"])'
                              value:
                                description: Value is up to 1024 printable ASCII characters.
                                maxLength: 1024
                                pattern: ^[ -~]+$
                                type: string
                            required:
                            - name
                            - value
                            type: object
                          maxItems: 16
                          type: array
                        port:
                          description: Port to connect to.
                          format: int32
                          maximum: 65535
                          minimum: 1
                          type: integer
                        serverName:
                          description: ServerName must be a name in the server's certificate,
                            even with no ca.
                          maxLength: 253
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                          type: string
                        service:
                          description: Service is the name to ask about. Left out,
                            it is the server as a whole.
                          maxLength: 253
                          pattern: ^[ -~]*$
                          type: string
                        tls:
                          description: TLS encrypts the connection. The server is
                            verified only if there is a ca.
                          type: boolean
                      required:
                      - port
                      type: object
                      x-kubernetes-validations:
                      - message: clientCert and clientKey go together
                        rule: has(self.clientCert) == has(self.clientKey)
                      - fieldPath: .ca
                        message: credentials are sent only to a server that ca verifies
                        rule: has(self.ca) || !has(self.clientCert)
                      - fieldPath: .tls
                        message: must be true for ca or serverName
                        rule: self.?tls.orValue(false) || !has(self.ca) && self.?serverName.orValue("")
                          == ""
                    http:
                      description: HTTP passes on a status from 200 to 299. Redirects
                        are not followed.
                      properties:
                        ca:
                          description: |-
                            CA verifies an https server. Without it, a loopback server is not
                            verified, and any other is verified against the system's roots.
                          properties:
                            file:
                              description: |-
                                File is an absolute path that the agent can read. Agents of the DaemonSet
                                see only the host's /etc/anyvip.
                              maxLength: 512
                              type: string
                              x-kubernetes-validations:
                              - message: must be an absolute path
                                rule: self == "" || self.startsWith("/")
                            secretRef:
                              description: SecretRef names a key of a Secret.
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
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of file and secretRef
                            rule: (self.?file.orValue("") != "") != has(self.secretRef)
                        clientCert:
                          description: ClientCert is a PEM certificate to present.
                            It needs ca and clientKey.
                          properties:
                            file:
                              description: |-
                                File is an absolute path that the agent can read. Agents of the DaemonSet
                                see only the host's /etc/anyvip.
                              maxLength: 512
                              type: string
                              x-kubernetes-validations:
                              - message: must be an absolute path
                                rule: self == "" || self.startsWith("/")
                            secretRef:
                              description: SecretRef names a key of a Secret.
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
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of file and secretRef
                            rule: (self.?file.orValue("") != "") != has(self.secretRef)
                        clientKey:
                          description: ClientKey is the PEM key of clientCert.
                          properties:
                            file:
                              description: |-
                                File is an absolute path that the agent can read. Agents of the DaemonSet
                                see only the host's /etc/anyvip.
                              maxLength: 512
                              type: string
                              x-kubernetes-validations:
                              - message: must be an absolute path
                                rule: self == "" || self.startsWith("/")
                            secretRef:
                              description: SecretRef names a key of a Secret.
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
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of file and secretRef
                            rule: (self.?file.orValue("") != "") != has(self.secretRef)
                        headers:
                          description: |-
                            Headers, up to 16, are sent with the request. Host changes the name that is asked for, and not
                            where the request goes. Whoever can read the object can read them: a secret belongs in token.
                          items:
                            description: Header is one header of a check's request.
                            properties:
                              name:
                                description: Name is any but those that frame the
                                  request, such as Content-Length.
                                maxLength: 64
                                pattern: ^[-_.A-Za-z0-9]+$
                                type: string
                                x-kubernetes-validations:
                                - message: frames the request, and cannot be set
                                  rule: '!(self.lowerAscii() in ["connection", "content-length",
                                    "keep-alive", "te", "trailer", "transfer-encoding",
                                    "upgrade"])'
                              value:
                                description: Value is up to 1024 printable ASCII characters.
                                maxLength: 1024
                                pattern: ^[ -~]+$
                                type: string
                            required:
                            - name
                            - value
                            type: object
                          maxItems: 16
                          type: array
                        serverName:
                          description: |-
                            ServerName must be a name in the https server's certificate, even with no
                            ca. It tells the intended backend from another that uses the same port.
                          maxLength: 253
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$
                          type: string
                        token:
                          description: Token is sent as a bearer token. It needs ca.
                          properties:
                            file:
                              description: |-
                                File is an absolute path that the agent can read. Agents of the DaemonSet
                                see only the host's /etc/anyvip.
                              maxLength: 512
                              type: string
                              x-kubernetes-validations:
                              - message: must be an absolute path
                                rule: self == "" || self.startsWith("/")
                            secretRef:
                              description: SecretRef names a key of a Secret.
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
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of file and secretRef
                            rule: (self.?file.orValue("") != "") != has(self.secretRef)
                        url:
                          description: URL is http or https, to localhost or one of
                            the node's own addresses.
                          maxLength: 512
                          type: string
                          x-kubernetes-validations:
                          - message: must be a URL such as https://localhost:6443/readyz,
                              with no user or password
                            rule: 'isURL(self) && self.matches("^https?://[^/?@ #]+([/?][^
                              #]*)?$")'
                          - message: the port must be from 1 to 65535
                            rule: '!isURL(self) || [url(self).getPort()].all(p, p
                              == "" || int(p) >= 1 && int(p) <= 65535)'
                          - message: the host must be localhost or one of the node's
                              own addresses
                            rule: self.find(r"//(\[[^\]]*|[^/:?]*)").replace("//[",
                              "").replace("//", "") == "localhost" || isIP(self.find(r"//(\[[^\]]*|[^/:?]*)").replace("//[",
                              "").replace("//", "")) && [ip(self.find(r"//(\[[^\]]*|[^/:?]*)").replace("//[",
                              "").replace("//", ""))].all(a, a.isLoopback() || a.isGlobalUnicast())
                      required:
                      - url
                      type: object
                      x-kubernetes-validations:
                      - message: clientCert and clientKey go together
                        rule: has(self.clientCert) == has(self.clientKey)
                      - fieldPath: .ca
                        message: credentials are sent only to a server that ca verifies
                        rule: has(self.ca) || !has(self.clientCert) && !has(self.token)
                      - fieldPath: .ca
                        message: needs an https URL
                        rule: '!has(self.ca) || self.url.startsWith("https://")'
                      - fieldPath: .serverName
                        message: needs an https URL
                        rule: '!has(self.serverName) || self.serverName == "" || self.url.startsWith("https://")'
                    interval:
                      description: Interval between probes, from 20ms to 1m. The default
                        is 250ms.
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be a duration from 20ms to 1m, with a unit
                        rule: string(self) == "" || duration(string(self)) >= duration("20ms")
                          && duration(string(self)) <= duration("1m")
                    tcp:
                      description: TCP passes when a connection is accepted.
                      properties:
                        port:
                          description: Port to connect to.
                          format: int32
                          maximum: 65535
                          minimum: 1
                          type: integer
                      required:
                      - port
                      type: object
                    timeout:
                      description: Timeout of one probe, from 20ms to 1m. The default
                        is 1s.
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be a duration from 20ms to 1m, with a unit
                        rule: string(self) == "" || duration(string(self)) >= duration("20ms")
                          && duration(string(self)) <= duration("1m")
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of http, tcp and grpc
                    rule: '[has(self.http), has(self.tcp), has(self.grpc)].exists_one(x,
                      x)'
                maxItems: 8
                type: array
              localPreference:
                default: 100
                description: 'LocalPreference is sent to iBGP peers: 10 or more, by
                  default 100.'
                format: int64
                maximum: 4294967295
                minimum: 10
                type: integer
              nodeSelector:
                description: NodeSelector picks the nodes that announce. Left out,
                  all do.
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
              peerSelector:
                description: PeerSelector picks, by their labels, the BGPPeers to
                  announce to. Left out, all.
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
              podCIDRs:
                description: PodCIDRs makes each node announce its own pod networks.
                type: boolean
              powerVS:
                description: |-
                  PowerVS draws the addresses' traffic with static routes of an IBM Power Virtual
                  Server workspace, and not with BGP. It needs addresses, and they must be IPv4.
                properties:
                  apiKeySecretRef:
                    description: APIKeySecretRef names an IBM Cloud API key that may
                      change the workspace's routes.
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
                  privateEndpoints:
                    description: PrivateEndpoints calls IBM Cloud over its private
                      network, for nodes with no way to the Internet.
                    type: boolean
                  workspaceCRN:
                    description: |-
                      WorkspaceCRN has the form crn:v1:bluemix:public:power-iaas:ZONE:a/ACCOUNT:WORKSPACE::
                      and is what "ibmcloud pi workspace list" shows. The zone decides which of IBM's hosts is called.
                    maxLength: 160
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be a workspace''s CRN: crn:v1:bluemix:public:power-iaas:ZONE:a/ACCOUNT:WORKSPACE::,
                        with a zone such as dal10 or eu-de-1'
                      rule: self.matches("^crn:v1:bluemix:public:power-iaas:([a-z]{3}[0-9]{2}|[a-z]{2}-[a-z]{2,10}(-[0-9])?):a/[0-9a-f]{32}:[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}::$")
                required:
                - apiKeySecretRef
                - workspaceCRN
                type: object
              preferredNodes:
                description: |-
                  PreferredNodes names up to 3 nodes, best first. Traffic goes to the first
                  healthy one alone, and to the other nodes only if there is none.
                items:
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  type: string
                maxItems: 3
                type: array
                x-kubernetes-validations:
                - message: must hold no duplicate
                  rule: self.all(a, self.exists_one(b, a == b))
              serviceCIDRs:
                description: ServiceCIDRs announces the networks of the cluster's
                  ClusterIPs.
                type: boolean
              services:
                description: Services announces the addresses of LoadBalancer Services,
                  as their endpoints allow.
                properties:
                  aggregate:
                    description: |-
                      Aggregate announces the pools as whole prefixes. Only Services with
                      externalTrafficPolicy Local then have host routes.
                    type: boolean
                  includeExcludedNodes:
                    description: |-
                      IncludeExcludedNodes announces from nodes that have the label
                      node.kubernetes.io/exclude-from-external-load-balancers too.
                    type: boolean
                  pools:
                    description: |-
                      Pools names up to 64 AddressPools, whose addresses only the advertisements that name
                      them announce. Left out, it stands for every pool that no advertisement names.
                    items:
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                    maxItems: 64
                    type: array
                  selector:
                    description: Selector picks Services by their labels. Left out,
                      all.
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
                type: object
                x-kubernetes-validations:
                - fieldPath: .aggregate
                  message: needs pools
                  rule: '!self.?aggregate.orValue(false) || has(self.pools) && size(self.pools)
                    > 0'
                - fieldPath: .aggregate
                  message: draws the traffic of all the pools' Services, so it cannot
                    have a selector
                  rule: '!self.?aggregate.orValue(false) || !has(self.selector)'
              standby:
                description: Standby, from 0 to 4, makes the route less preferred
                  than any with a lower number.
                format: int32
                maximum: 4
                minimum: 0
                type: integer
              suspend:
                description: Suspend drains the addresses from every node.
                type: boolean
              weight:
                description: |-
                  Weight, from 1 to 1000, is each node's share of the traffic on switches
                  that honour the link-bandwidth community.
                format: int32
                maximum: 1000
                minimum: 1
                type: integer
            type: object
            x-kubernetes-validations:
            - message: set exactly one of addresses, services, podCIDRs and serviceCIDRs
              rule: '[has(self.addresses) && size(self.addresses) > 0, has(self.services),
                self.?podCIDRs.orValue(false), self.?serviceCIDRs.orValue(false)].exists_one(x,
                x)'
            - fieldPath: .healthChecks
              message: 'add a check, or set alwaysHealthy: true to announce whatever
                the backend''s state'
              rule: '!has(self.addresses) || size(self.addresses) == 0 || has(self.healthChecks)
                && size(self.healthChecks) > 0 || self.?alwaysHealthy.orValue(false)'
            - fieldPath: .alwaysHealthy
              message: cannot be set together with healthChecks
              rule: '!has(self.healthChecks) || size(self.healthChecks) == 0 || !self.?alwaysHealthy.orValue(false)'
            - fieldPath: .healthChecks
              message: 'a node holds the VIP only after its checks pass: use localhost'
              rule: '!has(self.healthChecks) || !has(self.addresses) || self.healthChecks.all(c,
                !has(c.http) || !isIP(c.http.url.find(r"//(\[[^\]]*|[^/:?]*)").replace("//[",
                "").replace("//", "")) || !(ip(c.http.url.find(r"//(\[[^\]]*|[^/:?]*)").replace("//[",
                "").replace("//", "")) in self.addresses.map(a, isIP(a), ip(a))))'
            - fieldPath: .powerVS
              message: needs addresses, and all of them must be IPv4
              rule: '!has(self.powerVS) || has(self.addresses) && size(self.addresses)
                > 0 && self.addresses.all(a, !a.contains(":"))'
          status:
            default:
              observedGeneration: -1
            description: VIPAdvertisementStatus sums up the nodes' announcements.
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
                description: Summary counts the selected nodes, as in "3/3 nodes announcing".
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
