# An Arm server or virtual machine with UEFI firmware.
arch: arm64
console: ttyAMA0,115200
# Errors and panics reach the serial port and the screen; dmesg has the rest.
kernelArgs: ["console=ttyS0,115200", console=tty0, loglevel=3]
slotMiB: 2048
loader: grub
bootFiles:
  packages: [shim-signed, shim-helpers-arm64-signed, grub-efi-arm64-signed]
  files:
    # Firmware starts this path on any disk, so the node needs no boot entry.
    - {name: EFI/BOOT/BOOTAA64.EFI, from: /usr/lib/shim/shimaa64.efi.signed}
    # shim stops without its key manager if an earlier system has left a request for it.
    - {name: EFI/BOOT/mmaa64.efi, from: /usr/lib/shim/mmaa64.efi.signed}
    - {name: EFI/BOOT/grubaa64.efi, from: /usr/lib/grub/arm64-efi-signed/grubaa64.efi.signed}
detect:
  disks: [
    # NVMe and SATA.
    nvme, ahci, ahci_platform, sd_mod,
    # Servers' RAID and SAS controllers.
    megaraid_sas, mpt3sas, smartpqi,
    # USB.
    xhci-pci, xhci-pci-renesas, xhci-plat-hcd, ehci-pci, ehci-platform, ohci-pci, ohci-platform, usb-storage, uas,
    # SD and eMMC.
    sdhci-pci, sdhci-acpi, sdhci-of-dwcmshc, sdhci-iproc, mmc_block,
    # KVM, Hyper-V and Xen. VMware gives an Arm guest NVMe or SATA.
    virtio_mmio, virtio_blk, virtio_scsi, hv_vmbus, hv_storvsc, pci-hyperv, xen-blkfront,
  ]
  # A VM's own comes first.
  watchdogs: [i6300esb, xen_wdt, sbsa_gwdt, wdat_wdt, sp805_wdt, softdog]
  devices: [
    # hid-generic leaves many keyboards of these makers to their own drivers.
    hid-apple, hid-cherry, hid-chicony, hid-lenovo, hid-logitech, hid-logitech-dj, hid-microsoft,
    # Network cards.
    e1000, e1000e, igb, igc, ixgbe, r8169, 8139cp, 8139too, tg3, atlantic,
    # Those of servers.
    i40e, bnxt_en, mlx5_core,
    # Those of hypervisors and clouds.
    virtio_net, vmxnet3, hv_netvsc, xen-netfront, ena, gve,
    # USB network adapters.
    r8152, ax88179_178a, asix, cdc_ether, cdc_ncm, aqc111, lan78xx, smsc95xx,
    # The PHYs of those cards and adapters.
    realtek, broadcom, ax88796b, microchip, smsc,
    # Keyboards and the power button. ACPI's button and the RTCs are built in.
    usbhid, hid-generic, hyperv-keyboard, hid-hyperv, virtio_input, gpio_keys, evdev,
    # The screen of a VM, whose firmware leaves no frame buffer.
    virtio-gpu,
    # Temperatures and the CPU. ACPI's thermal zones are built in.
    xgene-hwmon, aes-ce-blk, ghash-ce,
    # Guests' random numbers, memory and shutdown requests.
    virtio-rng, virtio_balloon, hv_utils,
  ]
firmware: [firmware-realtek, firmware-misc-nonfree]
