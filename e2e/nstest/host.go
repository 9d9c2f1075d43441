//go:build linux

package nstest

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

// HostSettings returns the host's sysctls that a node would change if the sandbox let it.
func HostSettings(t *testing.T) map[string]string {
	t.Helper()
	values := map[string]string{}
	for _, name := range []string{
		"kernel/hostname", "kernel/panic", "kernel/panic_on_oops", "kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes",
		"vm/overcommit_memory", "vm/panic_on_oom", "net/ipv4/ip_forward",
		"net/netfilter/nf_conntrack_max", "net/netfilter/nf_conntrack_buckets",
	} {
		value, err := os.ReadFile("/proc/sys/" + name)
		require.NoError(t, err, "the sandbox needs key management and nf_conntrack in the host's kernel")
		values[name] = string(value)
	}
	return values
}
