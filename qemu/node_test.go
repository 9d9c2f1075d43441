package qemu

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

func TestKubeconfigFromTheConsoleLeadsToTheHostsPort(t *testing.T) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("admin", nil, nil)
	require.NoError(t, err)
	printed, err := clientcmd.Write(api.Config{
		Clusters:  map[string]*api.Cluster{"monok8s": {Server: "https://10.0.2.15:6443"}},
		AuthInfos: map[string]*api.AuthInfo{"admin": {ClientCertificateData: certificate, ClientKeyData: key}},
	})
	require.NoError(t, err)
	vm := &VM{APIAddress: netip.MustParseAddrPort("127.0.0.1:40001")}

	kubeconfig, err := vm.forHost(string(printed))
	require.NoError(t, err)
	assert.Contains(t, string(kubeconfig), "server: https://127.0.0.1:40001")
	assert.Contains(t, string(kubeconfig), "tls-server-name: kubernetes")

	const keyStart = "client-key-data: LS0t"
	_, err = vm.forHost(strings.Replace(string(printed), keyStart, keyStart+"[ 9.1] a kernel message\n", 1))
	assert.Equal(t, errGarbled, err)
}
