// This file only marks the module's root. Each folder that is named for an
// etcd minor has the go.mod to build it with: go build -modfile=3.6/go.mod
module monok8s.io/monok8s/rootfs/payload/etcd

go 1.26.0
