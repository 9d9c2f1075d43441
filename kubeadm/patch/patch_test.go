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
