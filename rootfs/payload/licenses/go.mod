module monok8s.io/monok8s/rootfs/payload/licenses

go 1.26.0

require github.com/google/licensecheck v0.3.1
