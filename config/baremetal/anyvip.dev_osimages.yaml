---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: osimages.anyvip.dev
spec:
  group: anyvip.dev
  names:
    categories:
    - anyvip
    kind: OSImage
    listKind: OSImageList
    plural: osimages
    singular: osimage
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.os
      name: OS
      type: string
    - jsonPath: .spec.architecture
      name: Arch
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Detail
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          OSImage is a whole-disk image that the image store fetches, verifies and
          serves to hosts. Editing or deleting it changes no host that already has it.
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
            description: OSImageSpec says what the image is and where to get it.
            properties:
              architecture:
                default: x86_64
                description: Architecture is that of the hosts which can boot the
                  image.
                enum:
                - x86_64
                - aarch64
                - ppc64le
                type: string
              caBundle:
                description: CABundle holds the PEM certificates to trust for this
                  source, in place of the public roots.
                type: string
              checksum:
                description: |-
                  Checksum is the file's SHA-256 or SHA-512 in hex, with or without
                  "sha256:" or "sha512:" before it.
                maxLength: 135
                type: string
                x-kubernetes-validations:
                - message: must be a SHA-256 or SHA-512 in hex
                  rule: self.matches('^(?i)((sha256:)?[0-9a-f]{64}|(sha512:)?[0-9a-f]{128})$')
              format:
                description: Format is that of the file, which must not be compressed.
                enum:
                - raw
                - qcow2
                type: string
              os:
                description: OS is CoreOS (Ignition), Linux (cloud-init) or Windows
                  (cloudbase-init).
                enum:
                - CoreOS
                - Linux
                - Windows
                type: string
              pullSecret:
                description: PullSecret names a Secret of type kubernetes.io/dockerconfigjson
                  in this namespace.
                type: string
              url:
                description: |-
                  URL is http://, https:// or oci://REGISTRY/REPOSITORY. In a repository,
                  the checksum names the layer that holds the file.
                maxLength: 4096
                type: string
                x-kubernetes-validations:
                - message: must begin with http://, https:// or oci://, and hold no
                    space
                  rule: self.matches('^(https?|oci)://[^ ]+$')
            required:
            - checksum
            - format
            - os
            - url
            type: object
            x-kubernetes-validations:
            - message: pullSecret needs an oci:// url
              rule: '!has(self.pullSecret) || self.url.startsWith(''oci://'')'
          status:
            description: OSImageStatus describes the store's copy.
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
              storedBytes:
                description: StoredBytes is the size of the store's verified copy.
                format: int64
                type: integer
              totalBytes:
                description: TotalBytes is the image's size, once it is verified.
                format: int64
                type: integer
              url:
                description: URL is where hosts get the verified image.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
