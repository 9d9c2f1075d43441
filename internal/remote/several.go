package remote

import (
	"fmt"
	"regexp"
	"strings"
)

// Label returns what output calls the client's node: its name if that was given, and otherwise its address.
func (c Client) Label() string {
	label, _, _ := strings.Cut(c.Node, "=")
	return label
}

var notForFileNames = regexp.MustCompile(`[^\w.-]+`)

// ForEach returns a copy of the client for each node of a list with commas. With several nodes, the files that a
// command writes start with the node's label.
func (c Client) ForEach(list string) ([]Client, error) {
	var clients []Client
	seen := map[string]bool{}
	for node := range strings.SplitSeq(list, ",") {
		c.Node = strings.TrimSpace(node)
		if c.Label() == "" || strings.HasSuffix(c.Node, "=") {
			return nil, fmt.Errorf("%q lacks a node; write [NAME=]ADDRESS[:PORT], with commas between several", list)
		}
		c.FilePrefix = strings.Trim(notForFileNames.ReplaceAllString(c.Label(), "_"), "_") + "-"
		_, address := c.address()
		if seen[address] || seen[c.FilePrefix] {
			return nil, fmt.Errorf("%q repeats the name or the address of an earlier node", c.Node)
		}
		seen[address], seen[c.FilePrefix] = true, true
		clients = append(clients, c)
	}
	if len(clients) == 1 {
		clients[0].FilePrefix = ""
	}
	return clients, nil
}
