# A PC, server or virtual machine with UEFI firmware.
arch: amd64
console: ttyS0,115200
# Errors and panics reach the serial port and the screen; dmesg has the rest.
kernelArgs: [console=tty0, loglevel=3]
slotMiB: 2048
loader: grub
bootFiles:
  packages: [shim-signed, shim-helpers-amd64-signed, grub-efi-amd64-signed]
  files:
    # Firmware starts this path on any disk, so the node needs no boot entry.
    - {name: EFI/BOOT/BOOTX64.EFI, from: /usr/lib/shim/shimx64.efi.signed}
    # shim stops without its key manager if an earlier system has left a request for it.
    - {name: EFI/BOOT/mmx64.efi, from: /usr/lib/shim/mmx64.efi.signed}
    - {name: EFI/BOOT/grubx64.efi, from: /usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed}
detect:
  disks: [
    # NVMe, also behind Intel's VMD; SATA and IDE.
    nvme, vmd, ahci, ata_piix, sd_mod,
    # Servers' RAID and SAS controllers.
    megaraid_sas, mpt3sas, smartpqi,
    # USB.
    xhci-pci, xhci-pci-renesas, ehci-pci, ohci-pci, uhci-hcd, usb-storage, uas,
    # SD and eMMC.
    sdhci-pci, sdhci-acpi, rtsx_pci, rtsx_pci_sdmmc, mmc_block,
    # KVM, Hyper-V, VMware and Xen; the SCSI controllers that they emulate.
    virtio_blk, virtio_scsi, hv_vmbus, hv_storvsc, pci-hyperv, vmw_pvscsi, xen-blkfront, mptspi, mptsas, sym53c8xx,
  ]
  # A VM's own comes first. lpc_ich or i2c-i801 finds the device for iTCO_wdt.
  watchdogs: [i6300esb, xen_wdt, wdat_wdt, lpc_ich, i2c-i801, iTCO_wdt, sp5100_tco, softdog]
  devices: [
    # hid-generic leaves many keyboards of these makers to their own drivers.
    hid-apple, hid-cherry, hid-chicony, hid-lenovo, hid-logitech, hid-logitech-dj, hid-microsoft,
    # Network cards.
    e1000, e1000e, igb, igc, ixgbe, r8169, 8139cp, 8139too, tg3, atlantic, alx,
    # Those of servers.
    i40e, bnxt_en, mlx5_core,
    # Those of hypervisors and clouds.
    virtio_net, vmxnet3, hv_netvsc, xen-netfront, ena, gve,
    # USB network adapters.
    r8152, ax88179_178a, asix, cdc_ether, cdc_ncm, aqc111, lan78xx, smsc95xx,
    # The PHYs of those cards and adapters.
    realtek, broadcom, ax88796b, microchip, smsc,
    # Keyboards and the power button. i8042 and the RTC are built in.
    usbhid, hid-generic, hyperv-keyboard, hid-hyperv, virtio_input, evdev, button,
    # Temperatures, fans and the CPU.
    coretemp, k10temp, x86_pkg_temp_thermal, fan, acpi-cpufreq, aesni-intel,
    # Guests' random numbers, memory and shutdown requests.
    virtio-rng, virtio_balloon, hv_utils,
  ]
firmware: [firmware-realtek, firmware-misc-nonfree]
