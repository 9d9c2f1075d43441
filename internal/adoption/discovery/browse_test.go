package discovery

import (
	"testing"

	"github.com/pion/mdns/v2"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/text"
)

func FuzzListedNodeIsSafeToPrint(f *testing.F) {
	f.Add("node-3f9a2c71", "board", []byte("uefi-amd64"))
	f.Add("node-00000000", "needs", []byte("a\x1b[2J\n\tb\xff"))
	f.Fuzz(func(t *testing.T, name, key string, value []byte) {
		node, valid := nodeOf(mdns.ServiceEvent{Instance: mdns.ServiceInstance{
			Instance: name, Service: serviceType, Text: []mdns.TXTEntry{{Key: key, Value: value}},
		}})
		if !valid {
			return
		}
		row := node.Name + node.MAC + node.Board + node.Version + node.Needs
		require.Equal(t, text.Printable(row), row)
		require.NotRegexp(t, `[\n\t]`, row)
		require.LessOrEqual(t, len(row), len(name)+64*len(`\x1b`))
	})
}
