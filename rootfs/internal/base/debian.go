package base

// Debian is trixie, with its own kernel.
var Debian = Base{
	Name:  "debian",
	Suite: "trixie",
	Packages: []string{
		"linux-image-$ARCH", "busybox-static", "ca-certificates", "crun", "e2fsprogs",
		"iptables", "mount", "netbase", "nftables", "util-linux",
	},
	Kernel:       "/boot/vmlinuz-*",
	KernelConfig: "/boot/config-*",
	Modules:      "/usr/lib/modules/*",
	DeviceTrees:  "/usr/lib/linux-image-*/*",
	Certificates: "/usr/share/ca-certificates/mozilla/*.crt",
	Libraries:    []string{"/usr/lib/*-linux-gnu", "/usr/lib"},
	Links: map[string]string{
		"/bin":   "usr/bin",
		"/lib":   "usr/lib",
		"/lib64": "usr/lib64",
		"/sbin":  "usr/sbin",

		"/usr/sbin/iptables":          "xtables-nft-multi",
		"/usr/sbin/iptables-restore":  "xtables-nft-multi",
		"/usr/sbin/iptables-save":     "xtables-nft-multi",
		"/usr/sbin/ip6tables":         "xtables-nft-multi",
		"/usr/sbin/ip6tables-restore": "xtables-nft-multi",
		"/usr/sbin/ip6tables-save":    "xtables-nft-multi",

		// kmod's would link OpenSSL at each start, and a boot starts it dozens of times.
		"/usr/sbin/modprobe": "../bin/busybox",
	},
	Companions: map[string][]string{
		"iptables": {"/usr/lib/*-linux-gnu/xtables/lib[ix]*.so", "/etc/protocols", "/etc/services"},
		"mke2fs":   {"/etc/mke2fs.conf"},
	},
}
