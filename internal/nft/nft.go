// Package nft replaces whole tables of nftables rules. Each table has one owner, and is in the family inet.
package nft

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/text"
)

// reloadAfter is how long a table is trusted to be as it was loaded. Another program may have flushed it.
const reloadAfter = 5 * time.Minute

// Replace gives a table other sets and chains, in one transaction. An empty body deletes the table. The rules outlive
// the caller. nft runs only if the body has changed, or was loaded long ago.
func Replace(ctx context.Context, table, body string) error {
	// The file has the hash of what was loaded, and exists while the kernel may have the table.
	file, sum := paths.Run+"/nft-"+table, sha256.Sum256([]byte(body))
	loaded, err := os.ReadFile(file)
	if body == "" && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if info, err := os.Stat(file); err == nil && bytes.Equal(loaded, sum[:]) && time.Since(info.ModTime()).Abs() < reloadAfter {
		return nil
	}
	if err := durable.WriteFile(file, nil, 0o644); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	load := command.Command{Name: "nft", Args: []string{"-f", "-"}, Stdin: strings.NewReader(Script(table, body))}
	if _, err := load.Run(ctx); err != nil {
		return fmt.Errorf("loading the table %s: %s", table, text.Truncate(err.Error(), 500))
	}
	if body == "" {
		return os.Remove(file)
	}
	return durable.WriteFile(file, sum[:], 0o644)
}

// Script returns what Replace gives to nft.
func Script(table, body string) string {
	script := fmt.Sprintf("add table inet %[1]s\ndelete table inet %[1]s\n", table)
	if body == "" {
		return script
	}
	return script + fmt.Sprintf("table inet %s {\n%s}\n", table, body)
}

// Family returns the name of an address's header in a rule.
func Family(address netip.Addr) string {
	if address.Is4() {
		return "ip"
	}
	return "ip6"
}

// Set returns the text of a set. It needs at least one element, and sorts them, so that equal sets have equal texts.
func Set(elements []string) string {
	return "{ " + strings.Join(slices.Compact(slices.Sorted(slices.Values(elements))), ", ") + " }"
}

// Chain returns the text of a chain.
func Chain(name string, lines ...string) string {
	return "\tchain " + name + " {\n\t\t" + strings.Join(lines, "\n\t\t") + "\n\t}\n"
}
