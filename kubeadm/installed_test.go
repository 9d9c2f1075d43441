package kubeadm

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const listingKubeadm = `#!/bin/sh
case "$*" in
"version -o short") echo v1.37.2 ;;
"config images list --kubernetes-version v1.37.2")
	for name in apiserver controller-manager scheduler proxy; do echo "example.com:5000/kube-$name:v1.37.2"; done
	printf 'example.com:5000/%s\n' coredns/coredns:v1.14.1 pause:3.10 etcd:3.7.0-0 ;;
*) exit 1 ;;
esac
`

func TestAnInstalledKubernetesIsDescribedByItsKubeadm(t *testing.T) {
	c := newCluster(t)
	put(t, c, kubeadmProgram, listingKubeadm)
	_, err := Installed(t.Context(), c.Tools, c.Root, nil)
	assert.ErrorContains(t, err, "there is no /usr/bin/kubelet")

	put(t, c, kubeletProgram, "")
	seeded := []string{
		"example.com:5000/etcd:3.7.4-0", "example.com:5000/kube-proxy:v1.36.3", "example.com:5000/shop/pause:1",
	}
	k, err := Installed(t.Context(), c.Tools, c.Root, seeded)
	require.NoError(t, err)
	assert.Equal(t, "v1.37.2", k.Version.String())
	assert.Equal(t, []string{
		"example.com:5000/kube-apiserver:v1.37.2", "example.com:5000/kube-controller-manager:v1.37.2",
		"example.com:5000/kube-scheduler:v1.37.2", "example.com:5000/kube-proxy:v1.37.2",
		"example.com:5000/etcd:3.7.4-0", "example.com:5000/coredns/coredns:v1.14.1", "example.com:5000/pause:3.10",
	}, k.Images.All())

	put(t, c, kubeadmProgram, "#!/bin/sh\necho v1.37.2\n")
	_, err = Installed(t.Context(), c.Tools, c.Root, nil)
	assert.ErrorContains(t, err, "names no image for")
}
