---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
    monok8s.io/schema-revision: "7"
  name: osupgrades.monok8s.io
spec:
  group: monok8s.io
  names:
    kind: OSUpgrade
    listKind: OSUpgradeList
    plural: osupgrades
    shortNames:
    - osu
    singular: osupgrade
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec['desiredVersion','version']
      name: Desired
      type: string
    - jsonPath: .status.resolvedVersion
      name: Resolved
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.summary.targetedNodes
      name: Targets
      type: integer
    - jsonPath: .status.summary.succeededNodes
      name: OK
      type: integer
    - jsonPath: .status.summary.failedNodes
      name: Fail
      type: integer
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
          OSUpgrade moves nodes to another release of the OS and of Kubernetes. It
          counts in any namespace.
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
            description: The version to reach, where to find it, and on which nodes.
            properties:
              allowDowngrade:
                description: Allows a version below a node's own, within the same
                  Kubernetes minor.
                type: boolean
              catalog:
                description: |-
                  The catalog that lists the releases. Without follow it is read once, and
                  again when the version or this field is edited.
                properties:
                  configMapRef:
                    description: |-
                      The name of a ConfigMap in this namespace. The catalog is under its key
                      catalog.yaml, or under its only key.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                    type: string
                  inline:
                    description: The catalog's own text.
                    maxLength: 1048576
                    minLength: 1
                    type: string
                  url:
                    description: The catalog's http or https URL. The URLs in it may
                      be relative to this one.
                    maxLength: 4096
                    type: string
                    x-kubernetes-validations:
                    - message: write an http:// or https:// URL
                      rule: isURL(self) && url(self).getScheme() in ['http', 'https']
                        && size(url(self).getHostname()) > 0
                    - message: a URL may not hold a user or password, because every
                        node could read it
                      rule: '!self.matches(''^[^/]*//[^/?#]*@'')'
                type: object
                x-kubernetes-validations:
                - message: set one of url, inline and configMapRef
                  rule: '[has(self.url), has(self.inline), has(self.configMapRef)].exists_one(set,
                    set)'
              checksum:
                description: The SHA-256 of the whole file at imageURL, as sha256:HEX.
                maxLength: 128
                type: string
                x-kubernetes-validations:
                - message: 'write sha256: and the 64 hex digits that sha256sum prints'
                  rule: self.matches('^(sha256:)?[0-9a-fA-F]{64}$')
              credentialsSecretRef:
                description: |-
                  The name of a Secret in this namespace with the login for the catalog and its
                  releases: the key token, or the keys username and password. Every node may read it.
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                type: string
              desiredVersion:
                description: |-
                  The version to reach: a channel of the catalog such as "stable", "latest"
                  (its highest), or a version such as v1.36.3-r1. A version without a revision
                  means the catalog's highest revision of it, and -r0 means the first.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: write stable, latest, or a version like v1.36.3 or v1.36.3-r1,
                    or the name of another channel
                  rule: self.matches('^(v|v[-a-z][-a-z0-9]*|[a-uw-z][-a-z0-9]*|v?(0|[1-9][0-9]{0,5})([.](0|[1-9][0-9]{0,5})){2}(-dev|-r(0|[1-9][0-9]{0,5}))?)$')
              drainTimeout:
                default: 10m
                description: |-
                  How long a node's pods have to be evicted, such as 10m. After that the node
                  is uncordoned, and the rollout halts.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: write a duration of at least 1s, such as 10m or 1h30m
                  rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(h|m|s|ms))+$') && duration(self)
                    >= duration('1s')
              flashProfile:
                default: balanced
                description: |-
                  How hard a node drives its disk with the release. "fast" has no restraint.
                  "balanced" and "safe" back off, to keep the disk's sync latency within 3
                  and 1.5 times its idle value.
                enum:
                - fast
                - balanced
                - safe
                type: string
              follow:
                description: |-
                  How often to read the catalog again, such as 1h. The upgrade then goes on to
                  each new version that desiredVersion comes to.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: write a duration of at least 1s, such as 30m or 6h
                  rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(h|m|s|ms))+$') && duration(self)
                    >= duration('1s')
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
                default: 10m
                description: |-
                  How long a node on the new release has to prove healthy before it goes
                  back to the old one, such as 10m or 1h. It counts from the start of the
                  boot, and includes a minute of unbroken health.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: write a duration of at least 3m, such as 10m or 1h30m
                  rule: self.matches('^([0-9]{1,5}([.][0-9]+)?(h|m|s|ms))+$') && duration(self)
                    >= duration('3m')
              imageURL:
                description: |-
                  The URL of one release file, in place of a catalog. The version must then
                  be that release's own, with its revision.
                maxLength: 4096
                type: string
                x-kubernetes-validations:
                - message: write an http:// or https:// URL
                  rule: isURL(self) && url(self).getScheme() in ['http', 'https']
                    && size(url(self).getHostname()) > 0
                - message: a URL may not hold a user or password, because every node
                    could read it
                  rule: '!self.matches(''^[^/]*//[^/?#]*@'')'
              maxDownloads:
                default: 5
                description: How many nodes may download at once.
                format: int32
                minimum: 1
                type: integer
              maxUnavailable:
                anyOf:
                - type: integer
                - type: string
                default: 1
                description: |-
                  How many workers may be down at once, for any reason: a number, or a
                  percentage of the selected workers, which is rounded down but never to 0.
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: write a number of at least 1, or a percentage from 1% to
                    100%
                  rule: 'type(self) == int ? self >= 1 && self <= 100000 : self.matches(''^(100|[1-9][0-9]?)%$'')'
              nodeSelector:
                description: |-
                  Narrows the upgrade to some of the nodes labelled
                  monok8s.io/control-agent=true. Absent or empty, it selects them all.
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
                x-kubernetes-validations:
                - message: an operator is In, NotIn, Exists or DoesNotExist
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    e.operator in [''In'', ''NotIn'', ''Exists'', ''DoesNotExist''])'
              paused:
                description: |-
                  Starts nothing new, and stops downloads. A node in its turn finishes. A
                  restore of etcd by hand sets it.
                type: boolean
              reportURL:
                description: Where the controller posts each outcome, as JSON.
                maxLength: 4096
                type: string
                x-kubernetes-validations:
                - message: write an http:// or https:// URL
                  rule: isURL(self) && url(self).getScheme() in ['http', 'https']
                    && size(url(self).getHostname()) > 0
                - message: a URL may not hold a user or password, because every node
                    could read it
                  rule: '!self.matches(''^[^/]*//[^/?#]*@'')'
              retry:
                description: A counter. Raise it to have the nodes that failed try
                  the same release again.
                format: int32
                minimum: 0
                type: integer
              stageOnly:
                description: Has every node download and verify its next release,
                  and reboots none.
                type: boolean
              version:
                description: Another name for desiredVersion.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: write stable, latest, or a version like v1.36.3 or v1.36.3-r1,
                    or the name of another channel
                  rule: self.matches('^(v|v[-a-z][-a-z0-9]*|[a-uw-z][-a-z0-9]*|v?(0|[1-9][0-9]{0,5})([.](0|[1-9][0-9]{0,5})){2}(-dev|-r(0|[1-9][0-9]{0,5}))?)$')
              window:
                description: When turns may start. Absent, at any time. Downloads
                  don't wait for it.
                properties:
                  days:
                    description: The days on which it opens. Absent, every day.
                    items:
                      enum:
                      - Mon
                      - Tue
                      - Wed
                      - Thu
                      - Fri
                      - Sat
                      - Sun
                      type: string
                    type: array
                    x-kubernetes-list-type: set
                  end:
                    description: When it closes. A time before start is on the next
                      day.
                    maxLength: 5
                    pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                    type: string
                  start:
                    description: When it opens, such as "02:00".
                    maxLength: 5
                    pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                    type: string
                  timeZone:
                    description: An IANA time zone, such as Europe/Berlin. Absent,
                      UTC.
                    maxLength: 64
                    type: string
                type: object
                x-kubernetes-validations:
                - message: start and end go together; leave both out for whole days
                  rule: has(self.start) == has(self.end)
                - message: start and end are the same; leave both out for whole days
                  rule: '!has(self.start) || !has(self.end) || self.start != self.end'
              workloadHealth:
                description: |-
                  Require, the default, makes a release fail if it breaks a workload. Ignore
                  leaves the workloads out of the verdict, but for DNS, Services and those in
                  healthChecks. The release's manifests are then applied after the commit.
                enum:
                - Require
                - Ignore
                type: string
            type: object
            x-kubernetes-validations:
            - message: set desiredVersion to stable, latest or a version
              rule: has(self.desiredVersion) || has(self.version)
            - message: version is another name for desiredVersion, and the two differ;
                keep one
              rule: '!has(self.desiredVersion) || !has(self.version) || self.desiredVersion
                == self.version'
            - message: set either catalog or imageURL
              rule: has(self.catalog) != has(self.imageURL)
            - message: imageURL and checksum go together; a catalog holds its own
                checksums
              rule: has(self.imageURL) == has(self.checksum)
            - message: stable and latest need a catalog, as any channel does; with
                imageURL, name the release's version
              rule: '!has(self.imageURL) || (!has(self.desiredVersion) || self.desiredVersion.contains(''.''))
                && (!has(self.version) || self.version.contains(''.''))'
            - message: follow needs a catalog
              rule: '!has(self.follow) || has(self.catalog)'
            - message: each health check needs one of workload, condition and http
              rule: '!has(self.healthChecks) || self.healthChecks.all(c, [has(c.workload),
                has(c.condition), has(c.http)].exists_one(set, set))'
          status:
            default: {}
            description: Where the rollout stands. The controller writes it.
            properties:
              completedAt:
                description: When the rollout of resolvedVersion first completed.
                format: date-time
                type: string
              conditions:
                description: |-
                  Completed and Ready are true when every target node has the version.
                  Reconciling is true while work or waiting goes on, and Stalled when a
                  person is needed. CatalogCurrent is false while a followed catalog can't be
                  read, is refused or is stale, and Reported while reportURL takes no report.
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
              failedVersions:
                description: |-
                  The versions that have failed here or were rolled back. follow skips them
                  until retry is raised.
                items:
                  description: FailedVersion is a version that an upgrade has given
                    up.
                  properties:
                    retry:
                      description: What spec.retry was when it failed.
                      format: int32
                      type: integer
                    version:
                      description: The exact version.
                      type: string
                  required:
                  - version
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              message:
                description: The cause of the phase, as a sentence.
                type: string
              observedGeneration:
                default: -1
                description: |-
                  The metadata.generation that this status is about, or -1 until the
                  controller has seen the object.
                format: int64
                type: integer
              pendingReports:
                description: The outcomes that reportURL has not taken yet, the oldest
                  first.
                items:
                  description: Outcome is how the rollout of one version ended.
                  properties:
                    message:
                      description: The cause, as a sentence.
                      type: string
                    phase:
                      description: Completed, Failed or Rejected.
                      enum:
                      - Pending
                      - Accepted
                      - RollingOut
                      - Completed
                      - Failed
                      - Rejected
                      type: string
                    reason:
                      description: The cause, as one word.
                      type: string
                    summary:
                      description: The nodes, counted by how far they were.
                      properties:
                        failedNodes:
                          description: Those that failed or were rejected.
                          format: int32
                          type: integer
                        pendingNodes:
                          description: Those that have not begun.
                          format: int32
                          type: integer
                        runningNodes:
                          description: Those between downloading and verifying.
                          format: int32
                          type: integer
                        succeededNodes:
                          description: Those that have the version.
                          format: int32
                          type: integer
                        targetedNodes:
                          description: The nodes that the upgrade selects.
                          format: int32
                          type: integer
                      required:
                      - failedNodes
                      - pendingNodes
                      - runningNodes
                      - succeededNodes
                      - targetedNodes
                      type: object
                    time:
                      description: When it ended.
                      format: date-time
                      type: string
                    version:
                      description: The version, if desiredVersion came to one.
                      type: string
                  required:
                  - message
                  - phase
                  - reason
                  - summary
                  - time
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              phase:
                description: |-
                  Pending (waiting for the catalog, a node or another upgrade), Accepted,
                  RollingOut, Completed, Failed (a node tried and failed) or Rejected (it
                  can't be done as written).
                enum:
                - Pending
                - Accepted
                - RollingOut
                - Completed
                - Failed
                - Rejected
                type: string
              reason:
                description: The cause of the phase, as one word.
                type: string
              resolution:
                description: |-
                  What was read from the source, kept so that a catalog that changes can't
                  change a rollout.
                properties:
                  generation:
                    description: The metadata.generation at which the source was read.
                    format: int64
                    type: integer
                  releases:
                    description: The releases of resolvedVersion, and the stepping
                      stones to it.
                    items:
                      description: BoardRelease is a release and the board that it
                        is for.
                      properties:
                        blocked:
                          description: Whether the catalog blocks this version on
                            this board.
                          type: boolean
                        board:
                          description: The board that the release is for. Absent,
                            it is offered to any.
                          type: string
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
                    type: array
                    x-kubernetes-list-type: atomic
                  requestHash:
                    description: A hash of the version and the source as they were
                      written then.
                    type: string
                required:
                - generation
                - releases
                - requestHash
                type: object
              resolvedVersion:
                description: The exact version that desiredVersion came to.
                type: string
              summary:
                description: The target nodes, counted by how far they are.
                properties:
                  failedNodes:
                    description: Those that failed or were rejected.
                    format: int32
                    type: integer
                  pendingNodes:
                    description: Those that have not begun.
                    format: int32
                    type: integer
                  runningNodes:
                    description: Those between downloading and verifying.
                    format: int32
                    type: integer
                  succeededNodes:
                    description: Those that have the version.
                    format: int32
                    type: integer
                  targetedNodes:
                    description: The nodes that the upgrade selects.
                    format: int32
                    type: integer
                required:
                - failedNodes
                - pendingNodes
                - runningNodes
                - succeededNodes
                - targetedNodes
                type: object
              workloads:
                description: What the controller knows of the workloads during a rollout
                  to several nodes.
                properties:
                  failure:
                    description: Why the release was given up. The upgraded nodes
                      then go back.
                    type: string
                  ready:
                    description: The workloads that were ready before the first turn,
                      as "KIND NAMESPACE/NAME".
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  retry:
                    description: What spec.retry was at that time.
                    format: int32
                    type: integer
                  unreadySince:
                    description: Since when one of them has had a pod that is not
                      ready on an upgraded node.
                    format: date-time
                    type: string
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
