// Package allow parses the rules that say what the firewall accepts.
package allow

import (
	"errors"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// Rule accepts some packets. An empty field matches everything.
type Rule struct {
	Protocol    string
	First, Last uint16
	From        netip.Prefix
}

// TCP returns the rule for one port.
func TCP(port uint16) Rule { return Rule{Protocol: "tcp", First: port, Last: port} }

// Port returns the rule for one port and one source.
func Port(protocol string, port uint16, from netip.Prefix) Rule {
	return Rule{Protocol: protocol, First: port, Last: port, From: from}
}

var (
	ports   = regexp.MustCompile(`^(tcp|udp|sctp)/([1-9]\d*)(?:-([1-9]\d*))?$`)
	errForm = errors.New("must be like tcp/22, udp/5000-5010, tcp/22@192.0.2.0/24 or 192.0.2.0/24")
)

// Parse reads PROTOCOL/PORT[-PORT][@SOURCE], or a source alone. A source is a subnet or an address.
func Parse(text string) (r Rule, err error) {
	what, source, hasSource := strings.Cut(text, "@")
	match := ports.FindStringSubmatch(what)
	if match == nil {
		r.From, err = parseSource(text)
		return r, err
	}
	if match[3] == "" {
		match[3] = match[2]
	}
	first, firstErr := strconv.ParseUint(match[2], 10, 16)
	last, lastErr := strconv.ParseUint(match[3], 10, 16)
	if firstErr != nil || lastErr != nil || last < first {
		return r, errors.New("needs ports from 1 to 65535, the lower one first")
	}
	r = Rule{Protocol: match[1], First: uint16(first), Last: uint16(last)}
	if hasSource {
		r.From, err = parseSource(source)
	}
	return r, err
}

func parseSource(text string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(text); err == nil && address.Zone() == "" {
		return netip.PrefixFrom(address, address.BitLen()), nil
	}
	subnet, err := netip.ParsePrefix(text)
	if err != nil {
		return subnet, errForm
	} else if subnet != subnet.Masked() {
		return subnet, errors.New("would let in all of " + subnet.Masked().String() +
			"; write that, or the one address without a prefix length")
	}
	return subnet, nil
}
