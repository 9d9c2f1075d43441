# The shop.
images:
  - version: v1.36.3
    url: v1.36.3.img.zst
    checksum: sha256:abababababababababababababababababababababababababababababababab
  - version: v1.36.3-r1
    url: v1.36.3-r1.img.zst
    checksum: sha256:abababababababababababababababababababababababababababababababab
  - version: v1.36.3-r2
    url: v1.36.3-r2.img.zst
    checksum: sha256:abababababababababababababababababababababababababababababababab
    blocked: true
stable: v1.36.3-r0
#monok8s format: 1 # `ctl catalog` writes these lines, and nodes read them.
#monok8s channels:
#monok8s   "beta":
#monok8s     - {version: v1.36.3-r1, percent: 100}
#monok8s     - {version: v1.36.3-r2, percent: 100}
#monok8s   "stable":
#monok8s     - {version: v1.36.3, percent: 100}
#monok8s     - {version: v1.36.3-r2, percent: 100}
