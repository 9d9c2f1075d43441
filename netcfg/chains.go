//go:build linux

package netcfg

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/coreos/go-iptables/iptables"
)

// lockSeconds bounds the wait for another program's hold on the tables.
const lockSeconds = 30

// chain is one of ours, which the built-in chain hook jumps to. Its rules are
// spelt as `iptables -S` prints them, so that they can be compared.
type chain struct {
	table, hook string
	rules       []string
}

func syncChains(ctx context.Context, family iptables.Protocol, chains []chain) error {
	tables, err := iptables.New(iptables.Timeout(lockSeconds), iptables.IPFamily(family))
	if err != nil {
		return err
	}
	for _, c := range chains {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := c.sync(tables); err != nil {
			// The library's error ends in several lines of iptables' output.
			return errors.New(strings.Join(strings.Fields(err.Error()), " "))
		}
	}
	return nil
}

func (c chain) sync(tables *iptables.IPTables) error {
	name := "MONOK8S-" + c.hook
	old, err := readChain(tables, c.table, name)
	if err != nil {
		return err
	}
	if !slices.Equal(old, c.rules) {
		// The new rules go in before the old go out, so no packet meets an empty chain.
		for _, rule := range c.rules {
			if err := tables.Append(c.table, name, strings.Fields(rule)...); err != nil {
				return err
			}
		}
		// From the end, or a last rule that drops would outlive those that let in.
		for i := range slices.Backward(old) {
			if err := tables.DeleteById(c.table, name, i+1); err != nil {
				return err
			}
		}
	}
	// The jump goes last, so that others' rules, such as network policies, come first.
	return tables.AppendUnique(c.table, c.hook, "-j", name)
}

// readChain returns a chain's rules, and makes the chain if it is missing.
func readChain(tables *iptables.IPTables, table, name string) ([]string, error) {
	exists, err := tables.ChainExists(table, name)
	if err != nil {
		return nil, err
	}
	if !exists {
		return nil, tables.NewChain(table, name)
	}
	lines, err := tables.List(table, name)
	var rules []string
	for _, line := range lines {
		if rule, ok := strings.CutPrefix(line, "-A "+name); ok {
			rules = append(rules, strings.TrimSpace(rule))
		}
	}
	return rules, err
}
