//go:build linux

package netcfg

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"

	"github.com/coreos/go-iptables/iptables"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
)

// PodNetworkFile is the CNI configuration of the built-in network.
const PodNetworkFile = paths.CNIConfig + "/" + conflistFile

// PodBridge is the link to which this node's pods are attached.
const PodBridge = "cni0"

const (
	podNetworkName = "monok8s"
	conflistFile   = "10-monok8s.conflist"
	ipamDir        = paths.Run + "/ipam"

	minMTU, maxMTU = 68, 65535
)

// PodNetwork is the built-in network of one node's pods.
type PodNetwork struct {
	ClusterSubnet netip.Prefix // all pods
	NodeSubnet    netip.Prefix // this node's part
	// These are the same for IPv6, in a dual-stack cluster.
	ClusterSubnet6, NodeSubnet6 netip.Prefix
	ConfigDir                   string // where the runtime looks for CNI configuration
	MTU                         int    // 0: the kernel's default
	// LastPlugin, if set, is one more CNI plugin, which runs once a pod has its addresses.
	LastPlugin string
}

// Up sets the firewall rules, and then writes the CNI configuration, which tells the runtime that pods may start. It
// doesn't touch rules that are correct already.
func (p PodNetwork) Up(ctx context.Context) error {
	if err := p.check(); err != nil {
		return retry.Permanent(err)
	}
	err := syncChains(ctx, iptables.ProtocolIPv4, podChains(p.ClusterSubnet, p.NodeSubnet, "224.0.0.0/4"))
	if err == nil && p.ClusterSubnet6.IsValid() {
		err = syncChains(ctx, iptables.ProtocolIPv6, podChains(p.ClusterSubnet6, p.NodeSubnet6, "ff00::/8"))
	}
	if err != nil {
		return fmt.Errorf("setting the pod network's firewall rules: %w", err)
	}
	conflist, err := json.MarshalIndent(p.conflist(), "", "  ")
	if err != nil {
		return err
	}
	if err := durable.WriteFile(filepath.Join(p.ConfigDir, conflistFile), append(conflist, '\n'), 0o644); err != nil {
		return fmt.Errorf("writing the pod network's configuration: %w", err)
	}
	return nil
}

func (p PodNetwork) check() error {
	switch {
	case !isSubnet(p.ClusterSubnet) || !p.ClusterSubnet.Addr().Is4():
		return fmt.Errorf("the pod subnet %q is not an IPv4 subnet", p.ClusterSubnet)
	case !isSubnet(p.NodeSubnet) || p.NodeSubnet.Bits() > 30:
		return fmt.Errorf("this node's pod subnet %q is not an IPv4 subnet with room for a pod", p.NodeSubnet)
	case !p.ClusterSubnet.Contains(p.NodeSubnet.Addr()) || p.NodeSubnet.Bits() < p.ClusterSubnet.Bits():
		return fmt.Errorf("this node's pod subnet %s is not within the configured pod subnet %s",
			p.NodeSubnet, p.ClusterSubnet)
	case p.ClusterSubnet6.IsValid() && !p.ClusterSubnet6.Contains(p.NodeSubnet6.Addr()):
		return fmt.Errorf("the cluster has given this node no part of the pod subnet %s", p.ClusterSubnet6)
	case p.MTU != 0 && (p.MTU < minMTU || p.MTU > maxMTU):
		return fmt.Errorf("the pod network's MTU %d is not between %d and %d", p.MTU, minMTU, maxMTU)
	case p.ConfigDir == "":
		return errors.New("the pod network has no folder for its CNI configuration")
	}
	return nil
}

func podChains(cluster, node netip.Prefix, multicast string) []chain {
	return []chain{
		{table: "nat", hook: "POSTROUTING", rules: []string{
			// Bridged multicast passes here too, and never leaves the node.
			fmt.Sprintf("-d %s -j RETURN", multicast),
			fmt.Sprintf("-s %s ! -d %s -j MASQUERADE --random-fully", node, cluster),
		}},
		// These rules matter only if the chain's policy is DROP.
		{table: "filter", hook: "FORWARD", rules: []string{
			fmt.Sprintf("-s %s -j ACCEPT", node),
			fmt.Sprintf("-s %s -d %s -j ACCEPT", cluster, node),
			fmt.Sprintf("-d %s -m conntrack --ctstate RELATED,ESTABLISHED,DNAT -j ACCEPT", node),
		}},
	}
}

type cniList struct {
	CNIVersion string      `json:"cniVersion"`
	Name       string      `json:"name"`
	Plugins    []cniPlugin `json:"plugins"`
}

type cniPlugin struct {
	Type             string          `json:"type"`
	Bridge           string          `json:"bridge,omitempty"`
	IsDefaultGateway bool            `json:"isDefaultGateway,omitempty"`
	ForceAddress     bool            `json:"forceAddress,omitempty"`
	HairpinMode      bool            `json:"hairpinMode,omitempty"`
	MTU              int             `json:"mtu,omitempty"`
	IPAM             cniIPAM         `json:"ipam,omitzero"`
	Capabilities     cniCapabilities `json:"capabilities,omitzero"`
}

type cniIPAM struct {
	Type    string       `json:"type"`
	Ranges  [][]cniRange `json:"ranges"`
	DataDir string       `json:"dataDir"`
}

type cniRange struct {
	Subnet netip.Prefix `json:"subnet"`
}

type cniCapabilities struct {
	PortMappings bool `json:"portMappings"`
}

// conflist returns the CNI configuration. It leaves the bridge plugin's own masquerading off, because that would also
// hide a pod's address from the pods of other nodes.
func (p PodNetwork) conflist() cniList {
	ranges := [][]cniRange{{{Subnet: p.NodeSubnet}}}
	if p.ClusterSubnet6.IsValid() {
		ranges = append(ranges, []cniRange{{Subnet: p.NodeSubnet6}})
	}
	list := cniList{CNIVersion: "1.0.0", Name: podNetworkName, Plugins: []cniPlugin{
		{
			Type: "bridge", Bridge: PodBridge, IsDefaultGateway: true, ForceAddress: true, HairpinMode: true, MTU: p.MTU,
			IPAM: cniIPAM{Type: "host-local", Ranges: ranges, DataDir: ipamDir},
		},
		{Type: "portmap", Capabilities: cniCapabilities{PortMappings: true}},
	}}
	if p.LastPlugin != "" {
		list.Plugins = append(list.Plugins, cniPlugin{Type: p.LastPlugin})
	}
	return list
}
