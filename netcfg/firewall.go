//go:build linux

package netcfg

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/coreos/go-iptables/iptables"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/netcfg/allow"
)

// firewallMark exists while the firewall may have rules. Without it, there is no need to run iptables.
const firewallMark = paths.Run + "/firewall"

// RaiseFirewall drops packets to the node itself, except replies, ICMP, DHCP answers and what is allowed. Other
// programs' rules still apply to the packets that it accepts.
func RaiseFirewall(ctx context.Context, allowed []allow.Rule) error {
	if err := durable.WriteFile(firewallMark, nil, 0o644); err != nil {
		return err
	}
	return setInput(ctx, func(family iptables.Protocol) []string { return inputRules(family, allowed) })
}

// LowerFirewall undoes RaiseFirewall, if there is anything to undo.
func LowerFirewall(ctx context.Context) error {
	if _, err := os.Stat(firewallMark); err != nil {
		return nil
	}
	if err := setInput(ctx, func(iptables.Protocol) []string { return nil }); err != nil {
		return err
	}
	return os.Remove(firewallMark)
}

func setInput(ctx context.Context, rules func(iptables.Protocol) []string) (err error) {
	families := []iptables.Protocol{iptables.ProtocolIPv4}
	if _, err := os.Stat(sysctls + "net/ipv6"); err == nil {
		families = append(families, iptables.ProtocolIPv6)
	}
	for _, family := range families {
		err = errors.Join(err, syncChains(ctx, family, []chain{{table: "filter", hook: "INPUT", rules: rules(family)}}))
	}
	if err != nil {
		return fmt.Errorf("setting the firewall's rules: %w", err)
	}
	return nil
}

func inputRules(family iptables.Protocol, allowed []allow.Rule) []string {
	ipv6 := family == iptables.ProtocolIPv6
	matches := []string{"-i lo ", "-m conntrack --ctstate RELATED,ESTABLISHED "}
	if ipv6 {
		matches = append(matches, "-p ipv6-icmp ")
	} else {
		matches = append(matches, "-p icmp ", "-p udp -m udp --sport 67 --dport 68 ")
	}
	for _, rule := range allowed {
		match := ""
		if rule.From.IsValid() {
			if rule.From.Addr().Is6() != ipv6 {
				continue
			}
			match = fmt.Sprintf("-s %s ", rule.From)
		}
		if rule.Protocol != "" {
			match += fmt.Sprintf("-p %s -m %[1]s --dport %d", rule.Protocol, rule.First)
			if rule.Last != rule.First {
				match += fmt.Sprint(":", rule.Last)
			}
			match += " "
		}
		matches = append(matches, match)
	}
	for i := range matches {
		matches[i] += "-j RETURN"
	}
	return append(matches, "-j DROP")
}
