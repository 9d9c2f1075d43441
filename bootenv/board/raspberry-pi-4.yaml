# The Raspberry Pi 4 Model B, from an SD card or a USB disk, with Debian's firmware, U-Boot and kernel.
arch: arm64
# Debian's kernel calls the UART on pins 8 and 10 ttyS1.
console: ttyS1,115200
kernelArgs: [console=tty0, loglevel=3]
slotMiB: 2048
uboot:
  interface: any
  # RAM starts at 0. U-Boot loads the boot script below these.
  scratchAddress: 0x03000000
  kernelAddress: 0x04000000
  initramfsAddress: 0x08000000
  # Otherwise only a module can reset the board, and a kernel that panics before init would halt for good.
  efi: true
bootFiles:
  packages: [raspi-firmware, u-boot-rpi]
  files:
    - {name: start4.elf, from: /usr/lib/raspi-firmware/start4.elf}
    - {name: fixup4.dat, from: /usr/lib/raspi-firmware/fixup4.dat}
    - {name: firmware-copyright.txt, from: /usr/share/doc/raspi-firmware/copyright}
    - {name: u-boot.bin, from: /usr/lib/u-boot/rpi_arm64/u-boot.bin}
    # The firmware adds the memory size and the MAC address to the device tree, so the kernel gets it from U-Boot.
    - {name: bcm2711-rpi-4-b.dtb, deviceTree: bcm2711-rpi-4-b.dtb}
    # QEMU has no Pi 4. Its Pi 3 boots the same disk with this.
    - {name: bcm2837-rpi-3-b.dtb, deviceTree: bcm2837-rpi-3-b.dtb}
    - name: config.txt
      text: |
        arm_64bit=1
        enable_uart=1
        upstream_kernel=1
        kernel=u-boot.bin
watchdog: bcm2835_wdt
detect:
  disks: [
    # The SD card, and the regulators that its controller waits for. bcm2835 is for QEMU's Pi 3.
    fixed, gpio-regulator, sdhci-iproc, bcm2835, mmc_block,
    # USB. The firmware starts the controller when it is reset. dwc2 is the USB-C port.
    reset-raspberrypi, xhci-pci, xhci-plat-hcd, dwc2, usb-storage, uas, sd_mod,
    # A Compute Module's PCIe slot.
    nvme,
  ]
  devices: [
    # hid-generic leaves many keyboards of these makers to their own drivers.
    hid-apple, hid-cherry, hid-chicony, hid-lenovo, hid-logitech, hid-logitech-dj, hid-microsoft,
    # The network.
    genet, mdio-bcm-unimac, broadcom,
    # USB network adapters, and their PHYs.
    r8152, ax88179_178a, asix, cdc_ether, cdc_ncm, ax88796b,
    # A keyboard.
    usbhid, hid-generic, evdev,
    # The temperature, the CPU's speed and random numbers.
    bcm2711_thermal, raspberrypi-cpufreq, cpufreq-dt, iproc-rng200,
    # A fan, power button or clock that a device tree overlay adds.
    gpio-fan, pwm-fan, pwm-raspberrypi-poe, gpio_keys, i2c-bcm2835,
  ]
firmware: [firmware-realtek]
