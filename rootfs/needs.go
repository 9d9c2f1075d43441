package rootfs

import (
	"slices"
	"strings"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/rootfs/internal/base"
)

const crio, containerd = "crio", "containerd"

var (
	firewallTools = strings.Fields(`
		iptables iptables-restore iptables-save ip6tables ip6tables-restore ip6tables-save nft`)
	nodeTools = strings.Fields("e2fsck mke2fs mount umount")
	// The kubelet and its volume plugins pass options that BusyBox's versions don't have.
	clusterTools = strings.Fields(`
		crun losetup blkid blockdev findmnt fsck fsck.ext4 mkfs.ext4 resize2fs dumpe2fs nsenter unshare`)
	crioTools = strings.Fields("crio conmon pinns")
	// volumeTools are for pods' nfs and iscsi volumes, and for Longhorn. Each group is kept if the base has it.
	volumeTools = [][]string{{"mount.nfs", "mount.nfs4"}, {"iscsiadm", "iscsid", "iscsi-iname"}}

	// The supervisor starts each service through sh, and kubeadm runs cp.
	nodeApplets = strings.Fields("busybox modprobe sh cp")
	// optionalApplets are for the console's shell and for users' services.
	optionalApplets = strings.Fields(`
		awk base64 basename cat chmod chown clear cmp cut date dd df diff dirname dmesg du echo env expr false find
		free grep gunzip gzip head hexdump hostname id ip kill killall less ln ls lsmod mkdir mkfifo mknod mktemp mv nc
		netstat nslookup od pidof ping printf ps pwd readlink realpath rm rmdir rmmod sed seq setsid sha256sum
		sleep sort stat stty sync sysctl tail tar tee test time timeout top touch tr traceroute true truncate uname uniq
		uptime vi watch wc wget which xargs dumpe2fs resize2fs tune2fs`)
)

var (
	// slotModules are loaded by the initramfs, because they are needed before modprobe is available, or because
	// nothing would load them. Without sha2-ce or sha256-ssse3, dm-verity silently uses a far slower hash.
	slotModules = []string{"ext4", "overlay", "sha2-ce", "sha256-ssse3", "dm-verity", "quota_v2", "unix", "ipv6"}

	nodeModulesUnder = strings.Fields(`
		arch/ crypto/ net/8021q/ net/bridge/ net/ipv4/netfilter/ net/ipv6/netfilter/ net/netfilter/
		drivers/net/dummy. drivers/net/tun. drivers/net/veth.
		fs/fat/ fs/exfat/ fs/nls/nls_ascii. fs/nls/nls_cp437. fs/nls/nls_iso8859-1. fs/nls/nls_utf8.`)

	// clusterModulesUnder are for the network and storage plugins that a user may bring.
	clusterModulesUnder = strings.Fields(`
		net/core/ net/ipv4/ net/ipv6/ net/netlink/ net/openvswitch/ net/packet/ net/sched/
		net/sctp/ net/tls/ net/unix/ net/xfrm/
		drivers/net/bonding/ drivers/net/geneve. drivers/net/ifb. drivers/net/ipvlan/ drivers/net/macvlan.
		drivers/net/vrf. drivers/net/vxlan/ drivers/net/wireguard/
		drivers/block/loop. drivers/block/nbd. drivers/block/rbd. drivers/md/dm- drivers/md/raid drivers/nvme/host/
		drivers/scsi/iscsi_tcp. drivers/scsi/sd_mod.
		fs/binfmt_misc. fs/btrfs/ fs/ceph/ fs/configfs/ fs/erofs/ fs/fuse/ fs/nfs/ fs/smb/client/ fs/squashfs/ fs/xfs/`)
)

// needs returns what a release requires of its base. A release without Kubernetes leaves out what only a cluster
// uses. With no runtime named, CRI-O is kept if the base has it.
func needs(b board.Board, kubernetes bool, runtime string) base.Needs {
	n := base.Needs{
		Arch:            b.Arch,
		Tools:           slices.Concat(nodeTools, firewallTools),
		Applets:         nodeApplets,
		OptionalApplets: optionalApplets,
		HostKernel:      b.HostKernel,
		Features:        nodeFeatures,
		Modules:         b.Modules,
		Drivers:         slices.Concat(b.Drivers, strings.Fields(b.Watchdog)),
		ModulesUnder:    nodeModulesUnder,
		DeviceTree:      b.DeviceTree,

		Detected:         b.Detect.All(),
		FirmwarePackages: slices.Concat(b.Firmware, b.BootFiles.Packages),
		BootFiles:        b.BootFiles.Files,
	}
	for _, o := range b.KernelOptions {
		n.BoardOptions = append(n.BoardOptions, optional(o.Option, o.Module, o.Purpose))
	}
	if !kubernetes {
		return n
	}
	n.Tools = slices.Concat(n.Tools, clusterTools)
	n.Features = slices.Concat(n.Features, clusterFeatures)
	n.ModulesUnder = slices.Concat(n.ModulesUnder, clusterModulesUnder)
	n.ToolGroups = slices.Clone(volumeTools)
	if runtime != containerd {
		n.ToolFeatures = map[string][]base.Feature{crio: crioFeatures}
	}
	switch runtime {
	case crio:
		n.Tools = slices.Concat(n.Tools, crioTools)
	case "":
		n.ToolGroups = append(n.ToolGroups, crioTools)
	}
	return n
}
