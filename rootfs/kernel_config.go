package rootfs

import (
	"fmt"
	"io"
	"slices"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/rootfs/internal/base"
)

// KernelOption is an option that a kernel needs, with what it is for.
type KernelOption struct {
	Name    string `json:"name"`
	Purpose string `json:"purpose"`
}

// KernelConfig is a fragment of a kernel's config, in which every option is built in.
type KernelConfig []KernelOption

// KernelConfigFor returns the options that a release for a board uses, and those without which they can't be chosen.
// With no runtime named, it covers both.
func KernelConfigFor(boardName string, kubernetes bool, runtime string) (config KernelConfig, err error) {
	b, err := board.Get(boardName)
	if err != nil {
		return nil, err
	}
	if b.HostKernel {
		return nil, fmt.Errorf("%s runs on its host's kernel; --board names another board", b.Name)
	}
	if err := checkRuntime(runtime); err != nil {
		return nil, err
	}
	n := needs(b, kubernetes, runtime)
	features := slices.Concat(n.BoardOptions, nodePrerequisites, n.Features)
	if kubernetes {
		features = slices.Concat(features, clusterPrerequisites)
	}
	for _, f := range slices.Concat(features, n.ToolFeatures[crio]) {
		name := "CONFIG_" + f.Option
		if !slices.ContainsFunc(config, func(o KernelOption) bool { return o.Name == name }) {
			config = append(config, KernelOption{name, f.Purpose})
		}
	}
	return config, nil
}

// WriteText writes the fragment as the kernel's merge_config.sh reads it.
func (c KernelConfig) WriteText(w io.Writer) {
	for i, o := range c {
		if i == 0 || c[i-1].Purpose != o.Purpose {
			fmt.Fprintf(w, "# For %s\n", o.Purpose)
		}
		fmt.Fprintf(w, "%s=y\n", o.Name)
	}
}

func prerequisites(purpose string, options ...string) (features []base.Feature) {
	for _, option := range options {
		features = append(features, optional(option, "", purpose))
	}
	return features
}

// The builder doesn't check these, because the options that it does check depend on them, or a node can do without.
var (
	nodePrerequisites = slices.Concat(
		prerequisites("the builder, which reads the config from the kernel", "IKCONFIG"),
		prerequisites("the menus that have the options below",
			"BLOCK", "SHMEM", "MD", "BLK_DEV_DM", "NET", "NETDEVICES", "NET_CORE", "NETFILTER", "NETFILTER_ADVANCED"),
		prerequisites("dm-verity's hash", "CRYPTO_SHA256"),
		prerequisites("the firewall", "NF_CONNTRACK", "NETFILTER_XT_MATCH_CONNTRACK", "NF_TABLES_INET", "NF_TABLES_IPV6"),
	)
	clusterPrerequisites = prerequisites("the menu that has iptables' REJECT", "IP_NF_IPTABLES")
)
