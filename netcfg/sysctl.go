//go:build linux

package netcfg

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

const sysctls = "/proc/sys/"

// EnableForwarding lets the node route its pods' packets. It also passes bridged packets to iptables, without which a
// pod can't reach a Service on its own node.
func EnableForwarding() error {
	const bridged = "net/bridge/bridge-nf-call-iptables"
	if _, err := os.Stat(sysctls + bridged); errors.Is(err, fs.ErrNotExist) {
		return errors.New("the pod network needs the kernel module br_netfilter, which is not loaded")
	}
	return errors.Join(setSysctl("net/ipv4/ip_forward", "1"), setSysctl(bridged, "1"))
}

// EnableForwarding6 does the same for IPv6. The management link still accepts router advertisements.
func EnableForwarding6(s State) error {
	return errors.Join(setSysctl("net/ipv6/conf/"+s.Iface+"/accept_ra", "2"),
		setSysctl("net/ipv6/conf/all/forwarding", "1"), setSysctl("net/bridge/bridge-nf-call-ip6tables", "1"))
}

func setSysctl(name, value string) error {
	if old, err := os.ReadFile(sysctls + name); err == nil && strings.TrimSpace(string(old)) == value {
		return nil
	}
	if err := os.WriteFile(sysctls+name, []byte(value), 0o644); err != nil {
		return fmt.Errorf("setting a kernel parameter: %w", err)
	}
	return nil
}
