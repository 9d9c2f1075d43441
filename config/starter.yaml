# A node's config. Save it as monok8s.yaml on the boot partition, and check it
# first with: ctl config check monok8s.yaml
#
# As it stands, the node takes DHCP and forms a cluster of one. To set a field,
# remove the "#" before it. Values are the defaults, unless marked as examples.
apiVersion: monok8s.io/v1alpha1
kind: MonoKSConfig
metadata:
  # Only a title for this file (example).
  #name: node-1
  # Where the node keeps its objects in the cluster.
  namespace: kube-system
spec:
  network:
    # By default from DHCP, or else monok8s- and the end of the MAC (example).
    #hostname: node-1
    # By default the first link with a carrier (example).
    #managementIface: eth0
    # Or the link with this MAC, in place of its name.
    #managementMAC: ""
    # A VLAN on that link, and its largest packet (examples).
    #managementVLAN: 10
    #managementMTU: 1500
    # A static address, in place of DHCP (examples).
    #managementCIDR: 192.0.2.10/24
    #managementGateway: 192.0.2.1
    #dnsNameservers: [192.0.2.1]
    #dnsSearchDomains: [example.com]
    # A static IPv6 address, beside the IPv4 one (examples).
    #managementIPv6CIDR: 2001:db8::10/64
    #managementIPv6Gateway: fe80::1
    # By default DHCP's, or none (example).
    #ntpServers: [192.0.2.1]
    # Further links, by name or mac, and static routes (examples).
    #links:
    #  - {name: eth2, vlan: 20, mtu: 1500, addresses: [198.51.100.10/24]}
    #routes:
    #  - {to: 203.0.113.0/24, via: 198.51.100.1}
    # Drop all that the cluster doesn't need and that isn't allowed (examples).
    #firewall: true
    #firewallAllow: [tcp/22@192.0.2.0/24]
    # For downloads and image pulls (examples).
    #httpProxy: http://proxy.example.com:3128
    #noProxy: [.example.com]

  # Kept up to date on the Node (examples).
  #nodeLabels:
  #  topology.kubernetes.io/zone: basement
  #nodeAnnotations:
  #  example.com/rack: shelf 2
  #nodeTaints: ["example.com/dedicated=gateway:NoSchedule"]

  # Take part in upgrades.
  #enableControlAgent: true
  # Take only releases that one of these keys has signed (example).
  #trustedReleaseKeys: [RWSAMPj1X0DIxw7RZ0mbq2f8SCN9iUzCN6vYD8eNkeRaSC+1r98Vny26]
  # Don't look for such releases on USB sticks.
  #ignoreUSBSticks: false
  # Form no cluster, and wait for `ctl adopt` by the holder of one of these keys, or
  # of the code on the console.
  #waitForConfig: false
  #ownerKeys: []
  # Further CAs for downloads and image pulls, each as PEM.
  #extraCAs: []
  # Tried before a registry itself (example).
  #registryMirrors:
  #  registry.example.com: https://mirror.example.com
  # Logins for registries and mirrors, as in Docker's config.json (example).
  #registryAuth: '{"auths": {"mirror.example.com": {"username": "shop", "password": "secret"}}}'
  # Follow a channel of a catalog, and upgrade to each new version (examples).
  #updates:
  #  catalogURL: https://updates.example.com/catalog.yaml
  #  channel: stable
  #  follow: 1h
  #  window: Sat,Sun 22:00-04:00 Europe/Berlin
  #  healthTimeout: 10m
  #  reportURL: https://fleet.example.com/outcomes
  #  catalogLogin: shop:secret
  # The built-in services, which a new cluster has on. The folder and the pool are examples.
  #addons:
  #  localStorage: true
  #  localStoragePath: /var/volumes
  #  loadBalancer: true
  #  loadBalancerPool: [192.0.2.50-192.0.2.59]
  #  networkPolicy: true
  #  metrics: true
  # Send encrypted backups of etcd and the volumes elsewhere (examples).
  #backup:
  #  destination: https://s3.example.com/backups/shop
  #  login: ACCESS_KEY:SECRET_KEY
  #  region: eu-central-1
  #  recipients: [age19fg3rvds6rzx47alc8a7fsk5wc4phkrnz3n0t68dgh2uvdj93quqm80h3w]
  #  schedule: 24h
  #  retention: 7
  #  retentionDays: 30
  #  paths: [/var/www]
  #  maxPauseSeconds: 20
  # The most of its own grace period that a pod gets at a reboot.
  #shutdownGracePeriodSeconds: 120
  # Let the cluster's admins in with `ctl --node`, and anyone read metrics (examples).
  #remoteControlAddress: ":10280"
  #metricsAddress: ":9100"
  # Give a root shell, with no password, to whoever reaches the serial console.
  #consoleShell: false
  # Don't check that the control plane's container images are present.
  #skipImageCheck: false
  # By default the socket of the release's own runtime (example).
  #containerRuntimeEndpoint: unix:///run/crio/crio.sock
  # Further programs to run as root, and to restart when they end (example).
  #services:
  #  - name: clock
  #    command: [/bin/sh, -c, "while sleep 60; do date; done"]
  # The kernel (examples).
  #kernelModules: [wireguard]
  #sysctls:
  #  vm.max_map_count: 262144
  # Further disks, by device or serial. One that is blank is formatted (example).
  #disks:
  #  - {device: /dev/sda, mountPoint: /mnt/storage}
  # Further folders to keep on the data partition (example).
  #writablePaths: [/opt/shop]
  # YAML for the kubelet's settings, and TOML for the runtime's (examples).
  #kubeletPatch: |
  #  maxPods: 50
  #runtimePatch: ""

  # The rest is used when the node forms or joins its cluster. Settle it before
  # the first boot: most of it can't change afterwards.

  # Refuse to form the cluster from a release of another version (example).
  #kubernetesVersion: v1.36.3
  # By default the hostname (example).
  #nodeName: node-1
  #clusterName: monok8s
  #clusterDomain: cluster.local
  # These two must overlap neither each other nor the node's own network.
  #podSubnet: 10.244.0.0/16
  #serviceSubnet: 10.96.0.0/12
  # For dual stack. Each node then needs a managementIPv6CIDR (examples).
  #podSubnetIPv6: fd00:10:244::/56
  #serviceSubnetIPv6: fd00:10:96::/112
  # Use none if you install a pod network of your own.
  #cniPlugin: default
  #disableKubeProxy: false
  # Merged into kubeadm's document of the same kind (example).
  #kubeadmPatch: |
  #  kind: ClusterConfiguration
  #  apiServer: {extraArgs: [{name: event-ttl, value: 3h}]}
  #allowSchedulingOnControlPlane: true
  # Longer timeouts, for emulators and slow boards.
  #slowHardware: false
  # For a node in namespaces, on its host's kernel.
  #sharedKernel: false
  # By default the management address (example).
  #apiServerAdvertiseAddress: 192.0.2.10
  # Further names for the API server's certificate (example).
  #subjectAltNames: [k8s.example.com]
  # By default node ports are open on all of the node's addresses (example).
  #kubeProxyNodePortAddresses: [192.0.2.0/24]

  # For a cluster of several, `ctl create cluster` and `ctl join-config` write these.
  #clusterRole: control-plane
  #initControlPlane: true
  # A lasting name for the API (example). Set initControlPlane with it.
  #apiServerEndpoint: k8s.example.com:6443
  # A free address that follows a working API server (example).
  #virtualIP: 192.0.2.5
  # Form no cluster while one of these runs etcd (example).
  #controlPlaneAddresses: [192.0.2.10, 192.0.2.11, 192.0.2.12]
  # The cluster's CAs, made ahead. They are a secret.
  #clusterKeys: ""
  # Give the token no end, in place of 24 hours.
  #keepBootstrapToken: false
  # As kubeadm's. The token and the key are secrets.
  #bootstrapToken: ""
  #discoveryTokenCACertHash: ""
  #controlPlaneCertKey: ""
