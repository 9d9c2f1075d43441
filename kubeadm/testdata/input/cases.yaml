# Each case changes the same small config. The file of its name has what kubeadm gets.
plain: {}
worker:
  spec: {clusterRole: worker, bootstrapToken: abcdef.0123456789abcdef, apiServerEndpoint: k8s.example.com}
  others: true
everything:
  spec:
    apiServerEndpoint: 192.0.2.5:6443
    allowSchedulingOnControlPlane: false
    bootstrapToken: abcdef.0123456789abcdef
    keepBootstrapToken: true
    controlPlaneCertKey: "0123456789012345678901234567890123456789012345678901234567890123"
    clusterName: "no"
    podSubnetIPv6: fd00:10::/56
    serviceSubnetIPv6: fd00:20::/112
    subjectAltNames: [a.example.com, 192.0.2.6]
    kubeProxyNodePortAddresses: [192.0.2.0/24]
    disableKubeProxy: true
  etcdArgs: [{name: initial-cluster-state, value: existing}]
  others: true
slow:
  spec: {slowHardware: true, bootstrapToken: abcdef.0123456789abcdef}
slow-with-virtual-ip:
  spec: {slowHardware: true, virtualIP: 192.0.2.5}
  etcdArgs: [{name: initial-cluster-token, value: "1234"}]
shared-kernel:
  spec: {sharedKernel: true}
patched:
  spec:
    nodeName: "010"
    kubeletPatch: "{maxPods: 42, resolvConf: null}"
    kubeadmPatch: |
      kind: ClusterConfiguration
      apiServer: {extraArgs: [{name: v, value: "2"}], certSANs: [b.example.com]}
      scheduler: {extraArgs: [{name: v, value: "3"}]}
      ---
      kind: KubeProxyConfiguration
      mode: nftables
      ---
      kind: JoinConfiguration
      nodeRegistration: {ignorePreflightErrors: [Swap]}
