//go:build linux

package netcfg

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/coreos/go-iptables/iptables"
)

// lockSeconds limits the wait for the iptables lock.
const lockSeconds = 30

// chain is one of this package's iptables chains, to which the built-in chain hook jumps. Its rules are written as
// `iptables -S` prints them, so that they can be compared.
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
		// Add the new rules before deleting the old ones, so that the chain is never empty.
		for _, rule := range c.rules {
			if err := tables.Append(c.table, name, strings.Fields(rule)...); err != nil {
				return err
			}
		}
		// Delete from the end, or a final DROP would briefly remain without the rules that accept.
		for i := range slices.Backward(old) {
			if err := tables.DeleteById(c.table, name, i+1); err != nil {
				return err
			}
		}
	}
	// Append the jump, so that other programs' rules, such as network policies, come first.
	return tables.AppendUnique(c.table, c.hook, "-j", name)
}

// readChain returns a chain's rules, and creates the chain if it is missing.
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
