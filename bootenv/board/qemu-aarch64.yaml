# QEMU's "virt" machine with Debian's u-boot-qemu and at least 256 MiB of RAM.
arch: arm64
console: ttyAMA0
# Only critical messages and panics reach the console; dmesg has the rest.
# KASLR would turn on page table isolation, under which an emulated system call
# takes seven times as long. A processor that needs the isolation still gets it.
# QEMU drops its caches at each switch between processes, and the quantum makes those rare.
kernelArgs: [loglevel=3, nokaslr, monok8s.quantum=10ms]
modules: [virtio_pci, virtio_blk]
drivers: [virtio_net, virtio-rng, rtc-pl031, gpio_keys, evdev]
watchdog: i6300esb
kernelOptions:
  - {option: SERIAL_AMBA_PL011_CONSOLE, purpose: the serial console}
  - {option: PCI_HOST_GENERIC, purpose: the PCI bus}
  - {option: VIRTIO_PCI, module: virtio_pci, purpose: the disk and the network}
  - {option: VIRTIO_BLK, module: virtio_blk, purpose: the disk}
  - {option: VIRTIO_NET, module: virtio_net, purpose: the network}
  - {option: HW_RANDOM_VIRTIO, module: virtio-rng, purpose: random numbers}
  - {option: RTC_DRV_PL031, module: rtc-pl031, purpose: the clock}
  - {option: KEYBOARD_GPIO, module: gpio_keys, purpose: the power button}
  - {option: INPUT_EVDEV, module: evdev, purpose: the power button}
  - {option: I6300ESB_WDT, module: i6300esb, purpose: the watchdog}
slotMiB: 1024
uboot:
  interface: virtio
  device: 0
  # RAM starts at 0x40000000 with QEMU's device tree; the script is at 0x40200000.
  scratchAddress: 0x40300000
  kernelAddress: 0x40400000
  initramfsAddress: 0x48000000
