---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
    monok8s.io/schema-revision: "7"
  name: osupgradeprogresses.monok8s.io
spec:
  group: monok8s.io
  names:
    kind: OSUpgradeProgress
    listKind: OSUpgradeProgressList
    plural: osupgradeprogresses
    shortNames:
    - osup
    singular: osupgradeprogress
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodeName
      name: Node
      type: string
    - jsonPath: .spec.sourceRef.name
      name: Source
      type: string
    - jsonPath: .status.currentVersion
      name: Current
      type: string
    - jsonPath: .status.targetVersion
      name: Target
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          OSUpgradeProgress is one node's part in an OSUpgrade, which owns it. The
          controller writes the spec, and the node reports in the status.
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
            description: The controller's instructions to the node.
            properties:
              allowDowngrade:
                description: The OSUpgrade's allowDowngrade, as it was when the release
                  was set.
                type: boolean
              credentialsSecretRef:
                description: The OSUpgrade's credentialsSecretRef.
                type: string
              drain:
                description: What the node's drain waits for, while there is one.
                type: string
              flashProfile:
                description: The OSUpgrade's flashProfile.
                enum:
                - fast
                - balanced
                - safe
                type: string
              goBack:
                description: |-
                  Tells a node that has committed the release to go back to its previous one,
                  because the release has broken a workload.
                type: boolean
              healthChecks:
                description: |-
                  Further things that must be well before a node commits, whether or not they
                  were before.
                items:
                  description: HealthCheck has exactly one of its fields.
                  properties:
                    condition:
                      description: A condition that an object must have.
                      properties:
                        apiVersion:
                          description: The object's API version, such as cert-manager.io/v1.
                          maxLength: 317
                          minLength: 1
                          type: string
                        kind:
                          description: The object's kind.
                          maxLength: 63
                          minLength: 1
                          type: string
                        name:
                          description: The object's name.
                          maxLength: 253
                          minLength: 1
                          type: string
                        namespace:
                          description: The object's namespace, if its kind has one.
                            Absent, the OSUpgrade's own.
                          maxLength: 63
                          type: string
                        status:
                          description: The status that it must have. Absent, "True".
                          enum:
                          - "True"
                          - "False"
                          - Unknown
                          type: string
                        type:
                          description: The condition's type, such as Ready.
                          maxLength: 316
                          minLength: 1
                          type: string
                      required:
                      - apiVersion
                      - kind
                      - name
                      - type
                      type: object
                    http:
                      description: A request that must succeed. The node on trial
                        makes it.
                      properties:
                        status:
                          description: The status of the answer. Absent, any from
                            200 to 399.
                          format: int32
                          maximum: 599
                          minimum: 100
                          type: integer
                        url:
                          description: The URL, such as http://localhost:30080/healthz.
                          maxLength: 4096
                          type: string
                          x-kubernetes-validations:
                          - message: write an http:// or https:// URL
                            rule: isURL(self) && url(self).getScheme() in ['http',
                              'https'] && size(url(self).getHostname()) > 0
                          - message: a URL may not hold a user or password, because
                              every node could read it
                            rule: '!self.matches(''^[^/]*//[^/?#]*@'')'
                      required:
                      - url
                      type: object
                    workload:
                      description: A workload that must be ready.
                      properties:
                        kind:
                          description: The kind of the named workload. Absent, Deployment.
                          enum:
                          - Deployment
                          - StatefulSet
                          - DaemonSet
                          - Job
                          - Pod
                          type: string
                        name:
                          description: The workload's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          type: string
                        namespace:
                          description: The namespace. Absent, the OSUpgrade's own.
                          maxLength: 63
                          type: string
                        selector:
                          description: Selects pods. There must be one, and all that
                            have not ended must be ready.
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
                      - message: set either name or selector
                        rule: has(self.name) != has(self.selector)
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              healthTimeout:
                description: The OSUpgrade's healthTimeout.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: write a duration such as 10m
                  rule: duration(self) > duration('0s')
              installID:
                description: The node's installID. If that changes, this object is
                  made anew.
                type: string
              nodeName:
                description: The Node that acts on this object.
                maxLength: 253
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: nodeName can't be changed
                  rule: self == oldSelf
              readyWorkloads:
                description: |-
                  The workloads that were ready before the rollout. Their pods on this node
                  must be ready in its trial.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              release:
                description: The release to download and stage now. Absent, the node
                  has nothing to do.
                properties:
                  checksum:
                    description: The SHA-256 of the whole file, as sha256:HEX.
                    type: string
                  indexChecksum:
                    description: |-
                      The SHA-256 of the file's index, as sha256:HEX. It pins the same content,
                      and lets a node fetch only the parts that it lacks.
                    type: string
                  url:
                    description: Where the file is.
                    type: string
                  version:
                    description: The release's exact version.
                    type: string
                required:
                - url
                - version
                type: object
              retry:
                description: The OSUpgrade's retry, as it was when the release was
                  set.
                format: int32
                type: integer
              sourceRef:
                description: The OSUpgrade that this object belongs to.
                properties:
                  name:
                    description: The OSUpgrade's name.
                    maxLength: 253
                    type: string
                  namespace:
                    description: The OSUpgrade's namespace.
                    maxLength: 63
                    type: string
                  uid:
                    description: The OSUpgrade's UID, which tells it from an earlier
                      one of the same name.
                    type: string
                required:
                - name
                - namespace
                - uid
                type: object
                x-kubernetes-validations:
                - message: sourceRef can't be changed
                  rule: self == oldSelf
              turn:
                description: Whether the node may go on from staged and reboot.
                type: boolean
              workloadHealth:
                description: |-
                  Require, the default, makes a release fail if it breaks a workload. Ignore
                  leaves the workloads out of the verdict, but for DNS, Services and those in
                  healthChecks. The release's manifests are then applied after the commit.
                enum:
                - Require
                - Ignore
                type: string
            required:
            - nodeName
            - sourceRef
            type: object
            x-kubernetes-validations:
            - message: a turn needs a release
              rule: '!self.?turn.orValue(false) || has(self.release)'
          status:
            description: How far the node is.
            properties:
              bytesFetched:
                description: The bytes of this hop that came over the network.
                format: int64
                type: integer
              bytesReused:
                description: The bytes of this hop that the node already had in a
                  slot.
                format: int64
                type: integer
              bytesWritten:
                description: The bytes of this hop that were written to the slot.
                format: int64
                type: integer
              clusterChecks:
                description: During a worker's trial, what a control plane finds for
                  its healthChecks.
                properties:
                  failure:
                    description: Why one of them fails. Absent, they all pass.
                    type: string
                type: object
              completedAt:
                description: When the phase became completed, failed or rejected.
                format: date-time
                type: string
              currentFrom:
                description: The version that this hop starts from.
                type: string
              currentStep:
                description: Which hop of plannedPath the node is on, counted from
                  1.
                format: int32
                type: integer
              currentTo:
                description: The version that this hop leads to.
                type: string
              currentVersion:
                description: The version that the node has committed.
                type: string
              failureReason:
                description: Why the phase is failed or rejected, as a sentence.
                type: string
              inactivePartition:
                description: The slot that the release is written to.
                enum:
                - A
                - B
                type: string
              lastUpdatedAt:
                description: When this status last changed.
                format: date-time
                type: string
              message:
                description: What the node is doing or waiting for.
                type: string
              phase:
                description: |-
                  pending, downloading, staged, draining, upgrading, rebooting or verifying,
                  and in the end completed, failed or rejected.
                enum:
                - pending
                - downloading
                - staged
                - draining
                - upgrading
                - rebooting
                - verifying
                - completed
                - failed
                - rejected
                type: string
              plannedPath:
                description: The versions that the node goes through, ending with
                  targetVersion.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              retryCount:
                description: How many times the node has tried again.
                format: int32
                type: integer
              startedAt:
                description: When the node began to download.
                format: date-time
                type: string
              targetVersion:
                description: The version at the end of the path.
                type: string
            type: object
        required:
        - spec
        type: object
    selectableFields:
    - jsonPath: .spec.nodeName
    - jsonPath: .spec.sourceRef.name
    served: true
    storage: true
    subresources:
      status: {}
