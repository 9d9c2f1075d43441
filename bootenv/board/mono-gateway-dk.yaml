# The Mono Gateway Development Kit: NXP LS1046A, 8 GB of RAM, 32 GB of eMMC.
# It needs a kernel with NXP's DPAA drivers and the vendor's device tree.
arch: arm64
console: ttyS0,115200
# Errors and panics reach the console; dmesg has the rest.
kernelArgs: ["earlycon=uart8250,mmio,0x21c0500", loglevel=4]
deviceTree: mono-gateway-dk.dtb
modules: [sdhci-of-esdhc, mmc_block]
# The temperatures come before the fan, whose driver stops it. The SFP+ cages need GPIO and I2C.
drivers: [qoriq_thermal, gpio-mpc8xxx, i2c-imx, i2c-mux-pca954x, emc2305, tmp401, rtc-pcf2127, sfp, xgmac_mdio, mxl-gpy,
  fsl_dpa]
watchdog: imx2_wdt
detect:
  # A USB disk.
  devices: [dwc3, xhci-plat-hcd, usb-storage, uas, sd_mod]
# The vendor gives PWM 51 as the fan's least. The kernel slows the CPU at 85 C, and switches off at 95 C.
fan: {controller: emc2305, minPWM: 77, lowCelsius: 50, fullCelsius: 75}
# For NXP's kernel, whose SDK drivers the vendor's device tree is written for.
kernelOptions:
  - {option: ARCH_LAYERSCAPE, purpose: the LS1046A}
  - {option: SERIAL_8250_CONSOLE, purpose: the serial console}
  - {option: MMC_SDHCI_OF_ESDHC, module: sdhci-of-esdhc, purpose: the eMMC}
  - {option: MMC_BLOCK, module: mmc_block, purpose: the eMMC}
  - {option: IMX2_WDT, module: imx2_wdt, purpose: the watchdog}
  - {option: THERMAL, purpose: the temperatures that the fan follows}
  - {option: QORIQ_THERMAL, module: qoriq_thermal, purpose: the temperatures that the fan follows}
  - {option: I2C_IMX, module: i2c-imx, purpose: "the buses of the fan, the clock and the SFP+ cages"}
  - {option: I2C_MUX_PCA954x, module: i2c-mux-pca954x, purpose: "the buses of the fan, the clock and the SFP+ cages"}
  - {option: SENSORS_EMC2305, module: emc2305, purpose: the fan}
  - {option: SENSORS_TMP401, module: tmp401, purpose: the board's own temperatures}
  - {option: RTC_DRV_PCF2127, module: rtc-pcf2127, purpose: the clock}
  - {option: GPIO_MPC8XXX, module: gpio-mpc8xxx, purpose: the SFP+ cages}
  - {option: SFP, module: sfp, purpose: the SFP+ cages}
  - {option: FSL_XGMAC_MDIO, module: xgmac_mdio, purpose: the RJ-45 ports}
  - {option: MAXLINEAR_GPHY, module: mxl-gpy, purpose: the RJ-45 ports}
  - {option: FSL_SDK_DPAA_ETH, module: fsl_dpa, purpose: every network port}
  - {option: USB_DWC3, module: dwc3, purpose: a USB disk}
  - {option: USB_XHCI_PLATFORM, module: xhci-plat-hcd, purpose: a USB disk}
  - {option: USB_STORAGE, module: usb-storage, purpose: a USB disk}
  - {option: USB_UAS, module: uas, purpose: a USB disk}
  - {option: BLK_DEV_SD, module: sd_mod, purpose: a USB disk}
  - {option: VFAT_FS, purpose: a release on a USB stick}
  - {option: EXFAT_FS, purpose: a release on a USB stick}
  - {option: NLS_CODEPAGE_437, purpose: a release on a USB stick}
  - {option: NLS_ISO8859_1, purpose: a release on a USB stick}
  - {option: NLS_UTF8, purpose: a release on a USB stick}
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
