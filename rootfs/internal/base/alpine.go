package base

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// alpineBranches has the stable branch whose CRI-O is made for a Kubernetes minor. No branch has CRI-O 1.35.
var alpineBranches = map[string]string{"1.36": "v3.24", "1.37": "v3.25"}

// Alpine has its own kernel, and CRI-O.
var Alpine = Source{
	Distribution: "alpine",
	Suite:        "v3.24",
	SuiteByKube:  alpineBranches,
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

var crioMinor = regexp.MustCompile(`(?m)^P:cri-o\nV:(\d+\.\d+)`)

// crioSkew returns a warning if CRI-O's minor differs from Kubernetes'. It is not an error, because the release may
// use another runtime or another CRI-O.
func crioSkew(installed []byte, kube string) string {
	found := crioMinor.FindSubmatch(installed)
	if found == nil || string(found[1]) == kube {
		return ""
	}
	remedy := fmt.Sprintf("No stable branch of Alpine has CRI-O %s, so choose --kube %s",
		kube, strings.Join(slices.Sorted(maps.Keys(alpineBranches)), " or "))
	if branch, ok := alpineBranches[kube]; ok {
		remedy = fmt.Sprintf("Alpine %s has CRI-O %s, so give --mirror that branch or a mirror's root", branch, kube)
	}
	return fmt.Sprintf("Warning: Alpine's CRI-O is made for Kubernetes %s, and this release has %s. %s. "+
		"With --runtime containerd, or your own CRI-O in --tools, this doesn't matter.\n", found[1], kube, remedy)
}
