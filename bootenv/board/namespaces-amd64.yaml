# A node in Linux namespaces, on a loop disk. Its release has no kernel, and
# whatever starts it does the boot script's work. The cluster tests run on it.
arch: amd64
hostKernel: true
slotMiB: 1024
