apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: "192.0.2.10"
nodeRegistration:
  name: "edge-1"
  criSocket: "unix:///run/cri.sock"
  imagePullPolicy: Never
  ignorePreflightErrors: [NumCPU, Mem]
  taints: []
patches:
  directory: "/run/monok8s/kubeadm/patches"
timeouts:
  controlPlaneComponentHealthCheck: 15m
  kubeletHealthCheck: 15m
  kubernetesAPICall: 5m
  etcdAPICall: 5m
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
    extraArgs:
      - {"name":"initial-cluster-token","value":"1234"}
      - {name: heartbeat-interval, value: "1000"}
      - {name: election-timeout, value: "10000"}
      - {name: backend-batch-interval, value: 1s}
      - {name: log-level, value: warn}
      - {name: warning-apply-duration, value: 10s}
      - {name: warning-unary-request-duration, value: 10s}
dns:
  imageRepository: "images.example.com/coredns"
  imageTag: "v1.14.2"
apiServer:
  extraArgs:
    - {name: shutdown-watch-termination-grace-period, value: 2s}
encryptionAlgorithm: ECDSA-P256
controllerManager:
  extraArgs:
    - {name: leader-elect-lease-duration, value: 3m}
    - {name: leader-elect-renew-deadline, value: 2m}
    - {name: leader-elect-retry-period, value: 20s}
    - {name: node-monitor-grace-period, value: 10m}
    - {name: node-startup-grace-period, value: 10m}
scheduler:
  extraArgs:
    - {name: leader-elect-lease-duration, value: 3m}
    - {name: leader-elect-renew-deadline, value: 2m}
    - {name: leader-elect-retry-period, value: 20s}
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
nodeLeaseDurationSeconds: 120
runtimeRequestTimeout: 10m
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
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: UpgradeConfiguration
apply:
  kubernetesVersion: "v1.36.3"
  etcdUpgrade: false
  imagePullPolicy: Never
  ignorePreflightErrors: [CreateJob, ControlPlaneNodesReady, CoreDNSUnsupportedPlugins, CoreDNSMigration]
  patches:
    directory: "/run/monok8s/kubeadm/patches"
node:
  etcdUpgrade: false
  imagePullPolicy: Never
  patches:
    directory: "/run/monok8s/kubeadm/patches"
timeouts:
  kubernetesAPICall: 5m
  upgradeManifests: 15m
---
etcd: {"spec": {"containers": [{"name": "etcd", "livenessProbe": {"periodSeconds": 60, "timeoutSeconds": 60, "failureThreshold": 10}, "readinessProbe": {"periodSeconds": 15, "timeoutSeconds": 30}, "env": [{"name": "GOMAXPROCS", "value": "1"}, {"name": "GOGC", "value": "100"}]}]}}
---
kube-apiserver: {"spec": {"containers": [{"name": "kube-apiserver", "livenessProbe": {"periodSeconds": 60, "timeoutSeconds": 60, "failureThreshold": 10}, "readinessProbe": {"periodSeconds": 15, "timeoutSeconds": 30}, "env": [{"name": "GOGC", "value": "100"}]}]}}
---
kube-scheduler: {"spec": {"containers": [{"name": "kube-scheduler", "livenessProbe": {"periodSeconds": 60, "timeoutSeconds": 60, "failureThreshold": 10}, "readinessProbe": {"periodSeconds": 15, "timeoutSeconds": 30}, "resources": {"requests": {"cpu": "25m"}}, "env": [{"name": "GOMAXPROCS", "value": "1"}, {"name": "GOGC", "value": "100"}]}]}}
---
kube-controller-manager: {"spec": {"containers": [{"name": "kube-controller-manager", "livenessProbe": {"periodSeconds": 60, "timeoutSeconds": 60, "failureThreshold": 10}, "resources": {"requests": {"cpu": "25m"}}, "env": [{"name": "GOMAXPROCS", "value": "1"}, {"name": "GOGC", "value": "100"}]}]}}
---
corednsdeployment: {"spec": {"replicas": 1, "template": {"spec": {"containers": [{"name": "coredns", "livenessProbe": {"periodSeconds": 60, "timeoutSeconds": 60, "failureThreshold": 10}, "readinessProbe": {"periodSeconds": 15, "timeoutSeconds": 30}}]}}}}
