# The Mono Gateway Development Kit: NXP LS1046A, 8 GB of RAM, 32 GB of eMMC.
# It needs a kernel with NXP's DPAA drivers and the vendor's device tree.
arch: arm64
console: ttyS0,115200
# Errors and panics reach the console; dmesg has the rest.
kernelArgs: ["earlycon=uart8250,mmio,0x21c0500", loglevel=4]
deviceTree: mono-gateway-dk.dtb
modules: [sdhci-of-esdhc, mmc_block]
# The network; the I2C buses with the clock and the fan.
drivers: [xgmac_mdio, mxl-gpy, fsl_dpa, i2c-imx, i2c-mux-pca954x, rtc-pcf2127, emc2305]
watchdog: imx2_wdt
slotMiB: 2048
uboot:
  interface: mmc
  device: 0
  # RAM starts at 0x80000000. The last three are the vendor's own.
  scratchAddress: 0x80300000
  kernelAddress: 0x82000000
  deviceTreeAddress: 0x88000000
  initramfsAddress: 0x88080000
  bootcmd: if load mmc 0:1 0x80200000 boot.scr; then source 0x80200000; fi; run recovery
  environment:
    size: 0x2000
    # A DIP switch picks the firmware, and each has its own environment.
    places:
      - {name: nor, medium: nor, offset: 0x300000, kernelArg: boot_medium=qspi}
      - {name: emmc, medium: disk, offset: 0x300000, kernelArg: boot_medium=emmc}
