apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: "192.0.2.10"
nodeRegistration:
  name: "edge-1"
  criSocket: "unix:///run/cri.sock"
  imagePullPolicy: Never
  ignorePreflightErrors: [NumCPU, Mem, SystemVerification]
  taints: []
patches:
  directory: "/run/monok8s/kubeadm/patches"
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
clusterName: "home"
kubernetesVersion: "v1.36.3"
networking:
  dnsDomain: "cluster.local"
  podSubnet: "10.244.0.0/16"
  serviceSubnet: "10.96.0.0/12"
imageRepository: "images.example.com"
etcd:
  local:
    imageTag: "3.6.17-0"
    extraArgs: [{name: backend-batch-interval, value: 30s}]
dns:
  imageRepository: "images.example.com/coredns"
  imageTag: "v1.14.2"
controllerManager:
  extraArgs:
    - {name: leader-elect-retry-period, value: 2001ms}
scheduler:
  extraArgs:
    - {name: leader-elect-retry-period, value: 2001ms}
apiServer:
  extraArgs:
    - {name: shutdown-watch-termination-grace-period, value: 2s}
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
cgroupsPerQOS: false
enforceNodeAllocatable: [none]
failSwapOn: false
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
conntrack: {maxPerCore: 0}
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
  ignorePreflightErrors: [SystemVerification]
patches:
  directory: "/run/monok8s/kubeadm/patches"
controlPlane:
  localAPIEndpoint:
    advertiseAddress: "192.0.2.10"
timeouts:
  discovery: 30s
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: UpgradeConfiguration
apply:
  kubernetesVersion: "v1.36.3"
  etcdUpgrade: false
  imagePullPolicy: Never
  ignorePreflightErrors: [CreateJob, ControlPlaneNodesReady, CoreDNSUnsupportedPlugins, CoreDNSMigration, SystemVerification]
  patches:
    directory: "/run/monok8s/kubeadm/patches"
node:
  etcdUpgrade: false
  imagePullPolicy: Never
  ignorePreflightErrors: [SystemVerification]
  patches:
    directory: "/run/monok8s/kubeadm/patches"
---
etcd: {spec: {containers: [{name: etcd, readinessProbe: {periodSeconds: 10, timeoutSeconds: 15}}]}}
---
kube-apiserver: {spec: {containers: [{name: kube-apiserver, readinessProbe: {periodSeconds: 10, timeoutSeconds: 15}}]}}
---
kube-scheduler: {spec: {containers: [{name: kube-scheduler, readinessProbe: {periodSeconds: 10, timeoutSeconds: 15}}]}}
