apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: "192.0.2.10"
nodeRegistration:
  name: "edge-1"
  criSocket: "unix:///run/cri.sock"
  imagePullPolicy: Never
  ignorePreflightErrors: [NumCPU, Mem]
patches:
  directory: "/run/monok8s/kubeadm/patches"
bootstrapTokens:
  - token: "abcdef.0123456789abcdef"
    ttl: 0s
certificateKey: "0123456789012345678901234567890123456789012345678901234567890123"
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
clusterName: "no"
kubernetesVersion: "v1.36.3"
controlPlaneEndpoint: "192.0.2.5:6443"
networking:
  dnsDomain: "cluster.local"
  podSubnet: "10.244.0.0/16,fd00:10::/56"
  serviceSubnet: "10.96.0.0/12,fd00:20::/112"
imageRepository: "images.example.com"
etcd:
  local:
    imageTag: "3.6.17-0"
    extraArgs:
      - {"name":"initial-cluster-state","value":"existing"}
      - {name: backend-batch-interval, value: 30s}
dns:
  imageRepository: "images.example.com/coredns"
  imageTag: "v1.14.2"
proxy: {disabled: true}
controllerManager:
  extraArgs:
    - {name: leader-elect-retry-period, value: 2001ms}
scheduler:
  extraArgs:
    - {name: leader-elect-retry-period, value: 2001ms}
apiServer:
  extraArgs:
    - {name: shutdown-watch-termination-grace-period, value: 2s}
  certSANs: ["a.example.com","192.0.2.6"]
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
evictionHard:
  memory.available: 100Mi
  nodefs.available: 5%
  nodefs.inodesFree: 5%
  imagefs.available: 5%
  imagefs.inodesFree: 5%
resolvConf: "/run/monok8s/pod-resolv.conf"
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
nodePortAddresses: ["192.0.2.0/24"]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  file:
    kubeConfigPath: "/run/monok8s/kubeadm/discovery.conf"
nodeRegistration:
  name: "edge-1"
  criSocket: "unix:///run/cri.sock"
  imagePullPolicy: Never
patches:
  directory: "/run/monok8s/kubeadm/patches"
controlPlane:
  localAPIEndpoint:
    advertiseAddress: "192.0.2.10"
  certificateKey: "0123456789012345678901234567890123456789012345678901234567890123"
timeouts:
  discovery: 30s
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: UpgradeConfiguration
apply:
  kubernetesVersion: "v1.36.3"
  etcdUpgrade: false
  imagePullPolicy: Never
  forceUpgrade: true
  ignorePreflightErrors: [CreateJob, ControlPlaneNodesReady, CoreDNSUnsupportedPlugins, CoreDNSMigration]
  patches:
    directory: "/run/monok8s/kubeadm/patches"
node:
  etcdUpgrade: false
  imagePullPolicy: Never
  patches:
    directory: "/run/monok8s/kubeadm/patches"
---
etcd: {spec: {containers: [{name: etcd, readinessProbe: {periodSeconds: 10, timeoutSeconds: 15}}]}}
---
kube-apiserver: {spec: {containers: [{name: kube-apiserver, readinessProbe: {periodSeconds: 10, timeoutSeconds: 15}}]}}
---
kube-scheduler: {spec: {containers: [{name: kube-scheduler, readinessProbe: {periodSeconds: 10, timeoutSeconds: 15}}]}}
