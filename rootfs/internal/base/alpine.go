package base

// Alpine has its own kernel, and CRI-O.
var Alpine = Source{
	Distribution: "alpine",
	Suite:        "v3.24",
	// Without linux-firmware-none, apk installs the firmware of every device.
	KernelPackages: []string{"linux-lts", "linux-firmware-none"},
	Packages: []string{
		"alpine-baselayout-data", // /etc/protocols and /etc/services, for iptables
		"busybox", "ca-certificates-bundle", "e2fsprogs", "e2fsprogs-extra", "iptables", "mount", "nftables", "umount",
	},
	ClusterPackages: []string{
		"cri-o", "conmon", "crun", "blkid", "findmnt", "losetup", "util-linux-misc", "nfs-utils", "open-iscsi",
	},
	Installer: apk{Host: "/"},
}
