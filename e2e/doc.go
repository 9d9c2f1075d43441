// Package e2e tests monok8s on real clusters. Its tests have the build tag e2e,
// because they first build Kubernetes.
//
// The api tier (TestAPI...) runs etcd and kube-apiserver as plain processes on
// loopback, with the real controller and simulated nodes. The cluster tier
// (TestCluster...) runs whole nodes in namespaces. The node tier boots a whole
// release in QEMU.
package e2e
