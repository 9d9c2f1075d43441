# Releases for the shop.
images:
  - version: v1.36.1 # Loses its network.
    url: again.img.zst
    checksum: sha256:abababababababababababababababababababababababababababababababab
    blocked: true
  - version: v1.36.3
    url: new.img.zst
    checksum: sha256:abababababababababababababababababababababababababababababababab
    indexChecksum: sha256:abababababababababababababababababababababababababababababababab
    board: qemu-aarch64
stable: v1.36.3-r0
