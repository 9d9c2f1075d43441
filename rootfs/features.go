package rootfs

import "monok8s.io/monok8s/rootfs/internal/base"

func required(option, module, purpose string) base.Feature {
	return base.Feature{Option: option, Module: module, Purpose: purpose}
}

func optional(option, module, purpose string) base.Feature {
	return base.Feature{Option: option, Module: module, Purpose: purpose, Optional: true}
}

const quotaOption = "QFMT_V2"

// nodeFeatures are the kernel options that every release uses.
var nodeFeatures = []base.Feature{
	required("BLK_DEV_INITRD", "", "the initramfs"),
	required("BINFMT_ELF", "", "running programs"),
	required("FUTEX", "", "Go programs"),
	required("EPOLL", "", "Go programs"),
	required("EVENTFD", "", "Go programs"),
	required("FILE_LOCKING", "", "the node's locks"),
	required("DEVTMPFS", "", "/dev"),
	required("PROC_FS", "", "/proc"),
	required("PROC_SYSCTL", "", "/proc/sys"),
	required("SYSFS", "", "/sys"),
	required("TMPFS", "", "/run and /tmp"),
	required("TMPFS_XATTR", "", "the overlay on /etc"),
	required("EFI_PARTITION", "", "the disk's partition table"),
	required("EXT4_FS", "ext4", "the slots and the data partition"),
	required("OVERLAY_FS", "overlay", "/etc and containers"),
	optional("DM_VERITY", "dm-verity", "checking each read of the slot; without it the slot is checked only at boot"),
	optional(quotaOption, "quota_v2", "enforcing the sizes of volumes"),
	optional("WATCHDOG", "", "restarting a node that hangs"),

	required("UNIX", "unix", "the node's sockets"),
	required("INET", "", "TCP/IP"),
	required("PACKET", "af_packet", "DHCP"),
	optional("IPV6", "ipv6", "IPv6"),
	optional("VLAN_8021Q", "8021q", "VLANs"),
	required("NF_TABLES", "nf_tables", "the firewall"),
	required("NF_TABLES_IPV4", "", "the firewall"),
	required("NFT_COMPAT", "nft_compat", "iptables"),
	required("NETFILTER_XTABLES", "x_tables", "iptables"),
}

// clusterFeatures are the further options that Kubernetes uses.
var clusterFeatures = []base.Feature{
	required("MULTIUSER", "", "pods that don't run as root"),
	required("NAMESPACES", "", "containers"),
	required("NET_NS", "", "a pod's own network"),
	required("PID_NS", "", "a container's own processes"),
	required("IPC_NS", "", "a pod's own IPC"),
	required("UTS_NS", "", "a pod's own host name"),
	required("POSIX_MQUEUE", "", "a container's /dev/mqueue"),
	required("UNIX98_PTYS", "", "a container's /dev/pts"),
	required("BINFMT_SCRIPT", "", "containers that start with a script"),
	required("SIGNALFD", "", "crun and conmon"),
	required("INOTIFY_USER", "", "the kubelet's watches on files"),
	required("KEYS", "", "the key quotas that the kubelet sets"),
	required("SECCOMP", "", "a container's system call filter"),
	required("SECCOMP_FILTER", "", "a container's system call filter"),
	required("EXT4_FS_SECURITY", "", "file capabilities in images, such as CoreDNS's"),

	required("CGROUPS", "", "containers"),
	required("CGROUP_SCHED", "", "the cpu controller"),
	required("FAIR_GROUP_SCHED", "", "CPU requests"),
	optional("CFS_BANDWIDTH", "", "CPU limits"),
	required("CPUSETS", "", "the cpuset controller"),
	required("MEMCG", "", "the memory controller"),
	required("CGROUP_PIDS", "", "the pids controller"),
	required("BPF_SYSCALL", "", "a container's access to devices"),
	required("CGROUP_BPF", "", "a container's access to devices"),

	required("VETH", "veth", "a pod's interface"),
	required("BRIDGE", "bridge", "the pod network"),
	required("BRIDGE_NETFILTER", "br_netfilter", "Services between pods of one node"),
	required("NF_CONNTRACK", "nf_conntrack", "Services"),
	required("NF_CT_NETLINK", "nf_conntrack_netlink", "kube-proxy's clearing of stale connections"),
	required("NF_NAT", "nf_nat", "Services"),
	required("NFT_NAT", "nft_chain_nat", "iptables' nat table"),
	required("NETFILTER_XTABLES", "xt_tcpudp", "the ports in kube-proxy's rules"),
	required("NETFILTER_XT_NAT", "xt_nat", "kube-proxy's DNAT rules"),
	required("NETFILTER_XT_TARGET_MASQUERADE", "xt_MASQUERADE", "traffic that leaves the pod network"),
	required("NETFILTER_XT_TARGET_REDIRECT", "xt_REDIRECT", "kubeadm's preflight check"),
	required("NETFILTER_XT_MARK", "xt_mark", "kube-proxy's rules"),
	required("NETFILTER_XT_MATCH_ADDRTYPE", "xt_addrtype", "NodePort Services"),
	required("NETFILTER_XT_MATCH_COMMENT", "xt_comment", "kube-proxy's rules"),
	required("NETFILTER_XT_MATCH_CONNTRACK", "xt_conntrack", "kube-proxy's rules and the firewall"),
	required("NETFILTER_XT_MATCH_STATISTIC", "xt_statistic", "Services with several endpoints"),
	required("IP_NF_TARGET_REJECT", "ipt_REJECT", "Services with no endpoints"),
	optional("NF_TABLES_INET", "", "NetworkPolicy, a pool of load balancer addresses, and nodes in other subnets"),
	optional("NFT_CT", "nft_ct", "NetworkPolicy, and a pod's hostPort under CRI-O"),
	optional("VXLAN", "vxlan", "nodes in other subnets"),
	optional("NETFILTER_XT_MATCH_RECENT", "xt_recent", "Services with session affinity"),
	optional("NETFILTER_XT_MATCH_MULTIPORT", "xt_multiport", "a pod's hostPort"),
}

// crioFeatures are the further options that CRI-O uses. It sets up a hostPort itself, with nftables.
var crioFeatures = []base.Feature{
	optional("NFT_FIB_IPV4", "nft_fib_ipv4", "a pod's hostPort under CRI-O"),
	optional("NFT_MASQ", "nft_masq", "a pod's hostPort under CRI-O"),
	optional("NFT_FIB_IPV6", "nft_fib_ipv6", "a pod's hostPort under CRI-O, with IPv6"),
}
