---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
    monok8s.io/schema-revision: "7"
  name: monoksconfigs.monok8s.io
spec:
  group: monok8s.io
  names:
    kind: MonoKSConfig
    listKind: MonoKSConfigList
    plural: monoksconfigs
    singular: monoksconfig
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.clusterRole
      name: Role
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.activeSlot
      name: Slot
      type: string
    - jsonPath: .status.board
      name: Board
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          MonoKSConfig is a node's configuration. A node reads it from monok8s.yaml and
          cluster.env on its boot partition, and mirrors what is in force into the
          cluster under its own name, without the secrets. Editing the mirror changes
          nothing on the node.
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
            description: Spec holds the node's settings.
            properties:
              addons:
                description: Addons are the cluster's built-in services.
                properties:
                  loadBalancer:
                    description: LoadBalancer gives addresses to Services of that
                      type.
                    type: boolean
                  loadBalancerPool:
                    description: |-
                      LoadBalancerPool has free addresses in the nodes' subnet, each an address, a
                      range FIRST-LAST or a subnet. Without it, Services share the nodes' own addresses.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  localStorage:
                    description: LocalStorage provides the StorageClass local, whose
                      volumes are folders on a node.
                    type: boolean
                  localStoragePath:
                    description: |-
                      LocalStoragePath is the folder for this node's new volumes, such as the mount
                      point of an extra disk. It also counts on a worker. The default is on the data partition.
                    type: string
                  metrics:
                    description: Metrics serves metrics.k8s.io, for kubectl top and
                      autoscalers.
                    type: boolean
                  networkPolicy:
                    description: NetworkPolicy enforces the objects of that kind on
                      the built-in pod network.
                    type: boolean
                type: object
              allowSchedulingOnControlPlane:
                description: |-
                  AllowSchedulingOnControlPlane lets ordinary pods run on a control plane. The
                  default is true.
                type: boolean
              apiServerAdvertiseAddress:
                description: |-
                  APIServerAdvertiseAddress is the node's IPv4 address that its API server
                  gives out. The default is the management address.
                type: string
              apiServerEndpoint:
                description: |-
                  APIServerEndpoint is the host[:port] at which the cluster's API is reached.
                  Set initControlPlane with it on the node that forms the cluster. The default
                  is the virtualIP.
                type: string
              backup:
                description: Backup makes the node send its volumes, and a control
                  plane also etcd, elsewhere.
                properties:
                  destination:
                    description: |-
                      Destination is https://HOST/BUCKET/PREFIX or s3://BUCKET/PREFIX for S3-compatible
                      storage, or a folder on one of the disks. Empty means off.
                    type: string
                  login:
                    description: Login is ACCESS_KEY:SECRET_KEY for the bucket. It
                      is a secret, and is left out of the mirror.
                    type: string
                  maxPauseSeconds:
                    description: |-
                      MaxPauseSeconds is the longest that pods are paused for their volumes to be saved
                      as of one instant. The default is 20.
                    format: int32
                    type: integer
                  paths:
                    description: Paths are folders of the node to save beside its
                      local volumes.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  recipients:
                    description: Recipients are public keys of age. The secret key
                      of any one reads the backups.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  region:
                    description: Region is the bucket's. By default the node asks
                      the server.
                    type: string
                  retention:
                    description: Retention is how many of the latest backups are kept.
                      The default is 7.
                    format: int32
                    type: integer
                  retentionDays:
                    description: RetentionDays also keeps the last backup of each
                      of so many days.
                    format: int32
                    type: integer
                  schedule:
                    description: Schedule is a duration such as 6h, or the five fields
                      of a crontab, in UTC. The default is 24h.
                    type: string
                type: object
              bootstrapToken:
                description: |-
                  BootstrapToken is kubeadm's bootstrap token. It is a secret, and is left out
                  of the mirror.
                type: string
              clusterDomain:
                description: ClusterDomain is the DNS domain of services. The default
                  is cluster.local.
                type: string
              clusterKeys:
                description: |-
                  ClusterKeys are the cluster's CAs and its service account key, made ahead, as
                  base64. A control plane forms or joins a cluster with them, and needs no token.
                  They are a secret, and are left out of the mirror.
                type: string
              clusterName:
                description: ClusterName names the cluster in kubeconfigs. The default
                  is monok8s.
                type: string
              clusterRole:
                description: ClusterRole is control-plane, the default, or worker.
                enum:
                - control-plane
                - worker
                type: string
              cniPlugin:
                description: |-
                  CNIPlugin is default or bridge for the built-in pod network, or none if you
                  install your own.
                enum:
                - default
                - bridge
                - none
                type: string
              consoleShell:
                description: |-
                  ConsoleShell adds the command shell to the serial console's prompt. It gives
                  root, with no password, to whoever reaches the console.
                type: boolean
              containerRuntimeEndpoint:
                description: |-
                  ContainerRuntimeEndpoint is the CRI socket, as a unix:// URL. The default is
                  the socket of the release's own runtime.
                type: string
              controlPlaneAddresses:
                description: |-
                  ControlPlaneAddresses are the IPv4 addresses of the cluster's control planes.
                  A node forms no cluster while one of them runs etcd.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              controlPlaneCertKey:
                description: |-
                  ControlPlaneCertKey is kubeadm's certificate key, 64 hex digits. It is a
                  secret, and is left out of the mirror.
                type: string
              disableKubeProxy:
                description: |-
                  DisableKubeProxy forms the cluster without kube-proxy, for a pod network that
                  replaces it.
                type: boolean
              discoveryTokenCACertHash:
                description: |-
                  DiscoveryTokenCACertHash pins the CA of a cluster to join, as sha256: and 64
                  hex digits.
                type: string
              disks:
                description: Disks are further disks to mount. They can be set only
                  in YAML.
                items:
                  description: DiskSpec is a disk with ext4 on it. One that is blank
                    is formatted, and no other.
                  properties:
                    device:
                      description: Device is the path of the disk or partition, such
                        as /dev/sda.
                      type: string
                    mountPoint:
                      description: MountPoint is the folder at which it is mounted.
                      type: string
                    serial:
                      description: |-
                        Serial is the disk's serial number, in place of a device's name, which may
                        change from boot to boot.
                      type: string
                  required:
                  - mountPoint
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              enableControlAgent:
                description: |-
                  EnableControlAgent makes the node take part in upgrades and carry the label
                  monok8s.io/control-agent=true. The default is true.
                type: boolean
              extraCAs:
                description: |-
                  ExtraCAs are trusted for downloads and image pulls, beside the public ones. Each
                  is PEM, or that in base64.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              ignoreUSBSticks:
                description: IgnoreUSBSticks keeps the node from looking for signed
                  releases on USB disks.
                type: boolean
              initControlPlane:
                description: |-
                  InitControlPlane makes the node form a new cluster. The default is true for
                  a control plane with no apiServerEndpoint. If the endpoint answers, the node
                  joins that cluster all the same.
                type: boolean
              keepBootstrapToken:
                description: |-
                  KeepBootstrapToken makes the node that forms a cluster give the token no end,
                  in place of kubeadm's 24 hours.
                type: boolean
              kernelModules:
                description: KernelModules are loaded before the sysctls are set.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              kubeProxyNodePortAddresses:
                description: |-
                  KubeProxyNodePortAddresses limits node ports to addresses in these
                  subnets, or with the one word primary to the node's own address.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              kubeadmPatch:
                description: |-
                  KubeadmPatch is YAML documents, each of which is merged into kubeadm's of the
                  same kind when the node forms or joins its cluster. The settings of the control
                  plane's four pods can also change later.
                type: string
              kubeletPatch:
                description: KubeletPatch is YAML that is merged into this node's
                  KubeletConfiguration.
                type: string
              kubernetesVersion:
                description: |-
                  KubernetesVersion, such as v1.36.3, must match the release's when the node
                  first forms its cluster. It has no effect after that. Empty takes any.
                type: string
              metricsAddress:
                description: |-
                  MetricsAddress is the [address]:port at which anyone may read /metrics, over
                  plain HTTP. Empty means off.
                type: string
              network:
                description: Network sets up the node's links, and its way to other
                  hosts.
                properties:
                  dnsNameservers:
                    description: DNSNameservers are up to three DNS servers. The default
                      is DHCP's.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  dnsSearchDomains:
                    description: |-
                      DNSSearchDomains are the domains tried for a short name. The default is
                      DHCP's.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  firewall:
                    description: |-
                      Firewall drops what is sent to the node itself, except what its cluster needs,
                      its remote control, its metrics, and firewallAllow.
                    type: boolean
                  firewallAllow:
                    description: |-
                      FirewallAllow lists what else gets in: tcp/22, udp/5000-5010,
                      tcp/22@192.0.2.0/24, or a subnet alone for all that it sends.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  hostname:
                    description: |-
                      Hostname is the node's hostname. The default is the one that DHCP gives, or
                      else monok8s- and the end of the MAC address.
                    type: string
                  httpProxy:
                    description: |-
                      HTTPProxy is the URL of a proxy for downloads and image pulls, be they HTTP or
                      HTTPS. It may hold a password, so it is a secret, and is left out of the mirror.
                    type: string
                  links:
                    description: Links are further links to bring up. They can be
                      set only in YAML.
                    items:
                      description: LinkSpec is a link beside the management link,
                        or a VLAN on any link.
                      properties:
                        addresses:
                          description: Addresses are IPv4 or IPv6, each with its prefix
                            length.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        mac:
                          description: MAC picks the port by its MAC address, in place
                            of its name.
                          type: string
                        mtu:
                          description: MTU is its largest packet.
                          format: int32
                          type: integer
                        name:
                          description: Name is that of the port, such as eth2.
                          type: string
                        vlan:
                          description: VLAN makes a link with this ID on the port,
                            and the other fields apply to that.
                          format: int32
                          type: integer
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  managementCIDR:
                    description: |-
                      ManagementCIDR is a static address with its prefix length, such as
                      192.0.2.10/24. Without it the node uses DHCP.
                    type: string
                  managementGateway:
                    description: |-
                      ManagementGateway is the default route's gateway. It needs managementCIDR,
                      and must be in that subnet.
                    type: string
                  managementIPv6CIDR:
                    description: |-
                      ManagementIPv6CIDR is a static IPv6 address with its prefix length, beside the
                      IPv4 one and any that a router advertises.
                    type: string
                  managementIPv6Gateway:
                    description: ManagementIPv6Gateway is the default IPv6 route's
                      gateway.
                    type: string
                  managementIface:
                    description: ManagementIface names the link. The default is the
                      first with a carrier.
                    maxLength: 15
                    type: string
                  managementMAC:
                    description: ManagementMAC picks the link by its MAC address,
                      in place of its name.
                    type: string
                  managementMTU:
                    description: ManagementMTU is the link's largest packet. The default
                      is its driver's.
                    format: int32
                    type: integer
                  managementVLAN:
                    description: ManagementVLAN tags the management network's packets
                      with this ID.
                    format: int32
                    type: integer
                  noProxy:
                    description: NoProxy lists the hosts, domains and subnets that
                      are reached without it.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  ntpServers:
                    description: |-
                      NTPServers set the clock. Each is a host, with a port if that isn't 123. The
                      default is DHCP's, or none.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  routes:
                    description: Routes are static routes. They can be set only in
                      YAML.
                    items:
                      description: RouteSpec is a static route, of IPv4 or IPv6.
                      properties:
                        to:
                          description: To is the subnet that it leads to.
                          type: string
                        via:
                          description: Via is the router. One that is link-local is
                            looked for on the management link.
                          type: string
                      required:
                      - to
                      - via
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              nodeAnnotations:
                additionalProperties:
                  type: string
                description: NodeAnnotations are kept on the Node.
                type: object
              nodeLabels:
                additionalProperties:
                  type: string
                description: |-
                  NodeLabels are kept on the Node. They may be any that a kubelet can set, and
                  node-role.kubernetes.io/* other than control-plane and master.
                type: object
              nodeName:
                description: NodeName is the name of the Node object. The default
                  is the hostname.
                maxLength: 253
                type: string
              nodeTaints:
                description: NodeTaints are kept on the Node, each as key:Effect or
                  key=value:Effect.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              ownerKeys:
                description: |-
                  OwnerKeys are minisign public keys. The holder of one can adopt a waiting node
                  without the code on its console.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              podSubnet:
                description: |-
                  PodSubnet is the IPv4 range of pods' addresses, from /8 to /24. The default
                  is 10.244.0.0/16.
                type: string
              podSubnetIPv6:
                description: |-
                  PodSubnetIPv6 makes the cluster dual-stack, with serviceSubnetIPv6. It is from
                  /48 to /64. Each node then needs a managementIPv6CIDR.
                type: string
              registryAuth:
                description: |-
                  RegistryAuth has the logins for registries and mirrors, as the JSON of Docker's
                  config.json. It is a secret, and is left out of the mirror.
                type: string
              registryMirrors:
                additionalProperties:
                  type: string
                description: RegistryMirrors gives, for a registry's name, the URL
                  of a mirror to try first.
                type: object
              remoteControlAddress:
                description: |-
                  RemoteControlAddress is the [address]:port at which the cluster's admins reach
                  the node with ctl --node. That looks at port 10280 unless told. Empty means off.
                type: string
              runtimePatch:
                description: |-
                  RuntimePatch is TOML that is merged into the config of CRI-O or containerd.
                  It may hold a password, so it is a secret, and is left out of the mirror.
                type: string
              serviceSubnet:
                description: |-
                  ServiceSubnet is the IPv4 range of services' addresses, from /12 to /28. The
                  default is 10.96.0.0/12.
                type: string
              serviceSubnetIPv6:
                description: ServiceSubnetIPv6 is the IPv6 range of services' addresses,
                  from /108 to /124.
                type: string
              services:
                description: |-
                  Services are further programs that the node runs and restarts. They can be
                  set only in YAML.
                items:
                  description: ServiceSpec is a program that a node runs as root,
                    and restarts when it ends.
                  properties:
                    command:
                      description: |-
                        Command is the program's absolute path, followed by its arguments. No shell
                        reads it.
                      items:
                        type: string
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                    name:
                      description: |-
                        Name is a DNS label that names the service and its log. It can't be agent,
                        init, console, kubelet, kubeadm, containerd or crio.
                      maxLength: 63
                      minLength: 1
                      type: string
                  required:
                  - command
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              sharedKernel:
                description: |-
                  SharedKernel is for a node in namespaces, whose kernel is its host's. It loads
                  no modules, leaves the kernel's limits alone, and puts no limits on pods. It
                  needs containerd.
                type: boolean
              shutdownGracePeriodSeconds:
                description: |-
                  ShutdownGracePeriodSeconds is the most of its own grace period that a pod gets
                  at a reboot or a power-off, from 1 to 3600. The default is 120.
                format: int32
                type: integer
              skipImageCheck:
                description: |-
                  SkipImageCheck skips the check that the control plane's container images are
                  present.
                type: boolean
              slowHardware:
                description: |-
                  SlowHardware lengthens probes and timeouts, and turns off leader election on
                  a control plane with neither virtualIP nor clusterKeys. It is for emulators and slow boards.
                type: boolean
              subjectAltNames:
                description: |-
                  SubjectAltNames are further names and addresses for the API server's
                  certificate.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              sysctls:
                additionalProperties:
                  type: string
                description: Sysctls are kernel parameters, by names such as vm.max_map_count.
                type: object
              trustedReleaseKeys:
                description: |-
                  TrustedReleaseKeys are minisign public keys, each the last line of its .pub
                  file. With any, the node takes only releases that one of them has signed.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              updates:
                description: Updates makes the cluster follow a channel. Only a control
                  plane acts on it.
                properties:
                  catalogLogin:
                    description: |-
                      CatalogLogin is a bearer token, or USER:PASSWORD, for the catalog and its
                      releases. It is a secret, and is left out of the mirror.
                    type: string
                  catalogURL:
                    description: CatalogURL is the http or https URL of the catalog.
                      Empty means off.
                    type: string
                  channel:
                    description: Channel is a channel of the catalog, or latest. The
                      default is stable.
                    type: string
                  follow:
                    description: Follow is how often the catalog is read. The default
                      is 1h.
                    type: string
                  healthTimeout:
                    description: HealthTimeout is how long a release has to prove
                      healthy. The default is 10m.
                    type: string
                  reportURL:
                    description: ReportURL is where each outcome is posted.
                    type: string
                  window:
                    description: |-
                      Window is when a node may reboot for an update: days, hours and a time zone, as
                      in "Sat,Sun 22:00-04:00 Europe/Berlin". Each may be left out. Empty is any time.
                    type: string
                type: object
              virtualIP:
                description: |-
                  VirtualIP is a free IPv4 address in the control planes' subnet. One control
                  plane whose API server works holds it at a time.
                type: string
              waitForConfig:
                description: |-
                  WaitForConfig makes the node form no cluster, and wait for ctl adopt to give it
                  the rest of its config.
                type: boolean
              writablePaths:
                description: WritablePaths are further folders that are kept on the
                  data partition.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
            type: object
          status:
            description: Status is what the node last reported about itself.
            properties:
              activeSlot:
                description: ActiveSlot is the running slot, A or B. It is empty on
                  a node without slots.
                type: string
              appliedSteps:
                description: AppliedSteps are the boot steps that have finished.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              board:
                description: Board is the board that the running release was built
                  for.
                type: string
              conditions:
                description: Conditions give the node's state with its reasons.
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
              controlPlane:
                description: ControlPlane is absent on a worker.
                properties:
                  etcdMembers:
                    description: EtcdMembers are etcd's members, as this node sees
                      them.
                    items:
                      description: EtcdMember is one member of the cluster's etcd.
                      properties:
                        healthy:
                          description: Healthy is true if it answers and has a leader.
                          type: boolean
                        learner:
                          description: Learner is true while it joins, and has no
                            vote.
                          type: boolean
                        name:
                          description: Name is that of the member's node, or its address
                            until it has started.
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  manifests:
                    description: |-
                      Manifests says how far the manifests of the node's release are, in a cluster of
                      several. It is absent once they are applied.
                    properties:
                      failure:
                        description: Failure is why they were undone. Without it,
                          their trial is due or under way.
                        type: string
                      retry:
                        description: Retry is what spec.retry of the release's OSUpgrade
                          was at the failure.
                        format: int32
                        type: integer
                    type: object
                  upgradedTo:
                    description: |-
                      UpgradedTo is the Kubernetes of the node's last upgrade, which the add-ons are
                      to follow.
                    type: string
                  version:
                    description: |-
                      Version is the Kubernetes that the node's API server runs. It is ahead of the
                      release's during an upgrade, and after a fallback.
                    type: string
                type: object
              installID:
                description: InstallID changes when the node is installed afresh.
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status describes.
                format: int64
                type: integer
              phase:
                description: Phase is Booting, Ready or Degraded.
                type: string
              slots:
                description: Slots gives the version of the release in each slot.
                properties:
                  a:
                    description: A is the version in slot A, or empty if it holds
                      no release.
                    type: string
                  b:
                    description: B is the version in slot B, or empty if it holds
                      no release.
                    type: string
                type: object
              version:
                description: 'Version is the version of the committed release: during
                  a trial, the old one.'
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
