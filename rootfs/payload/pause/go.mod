module monok8s.io/monok8s/rootfs/payload/pause

go 1.26.0
