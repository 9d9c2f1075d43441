package patch

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMapsMergeExtrasAddUpAndTheRestIsReplaced(t *testing.T) {
	patches, err := Parse(`---
kind: ClusterConfiguration
apiServer: {extraArgs: [b], list: [b], gone: null, new: "010"}
---
kind: JoinConfiguration
---
kind: KubeProxyConfiguration
mode: nftables`, "")
	require.NoError(t, err)
	const config = "kind: ClusterConfiguration\napiServer: {extraArgs: [a], list: [a], gone: 1, kept: 1}"
	got, err := Apply([]byte(config), patches)
	require.NoError(t, err)
	assert.Equal(t, `kind: ClusterConfiguration
apiServer: {extraArgs: [a, b], list: [b], kept: 1, new: "010"}
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: nftables
`, string(got))
}

func TestFixedIgnoresTheLayoutAndWhatCanChange(t *testing.T) {
	fixed := func(text string) string {
		result, err := Fixed(text)
		require.NoError(t, err)
		return result
	}
	assert.Empty(t, fixed("{kind: ClusterConfiguration, scheduler: {}, etcd: {local: {extraArgs: [a]}}}"))
	assert.Equal(t,
		fixed("{kind: ClusterConfiguration, etcd: {local: {dataDir: /a, extraArgs: [a]}}, apiServer: {certSANs: [a]}}"),
		fixed("etcd: # On the SSD.\n  local: {dataDir: '/a'}\nkind: ClusterConfiguration"))
	assert.NotEmpty(t, fixed("{kind: ClusterConfiguration, etcd: null}"))
	assert.NotEmpty(t, fixed("{kind: KubeProxyConfiguration, scheduler: rr}"))
}

// The kubelet's settings are made from what Fixed leaves of a patch, so that must be a patch too.
func FuzzFixed(f *testing.F) {
	f.Add("{kind: ClusterConfiguration, etcd: {local: {dataDir: /a, extraArgs: [{name: a}]}}, apiServer: {certSANs: [a]}}")
	f.Add("kind: KubeProxyConfiguration\nmode: '010'\n---\nkind: JoinConfiguration\n")
	f.Fuzz(func(t *testing.T, text string) {
		Entries([]byte(text))
		fixed, err := Fixed(text)
		if err != nil {
			return
		}
		_, err = Parse(fixed, "")
		require.NoError(t, err, fixed)
		require.Empty(t, Entries([]byte(fixed)))
	})
}
