package provision

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/kubeadm/keys"
)

func nodes(t *testing.T, texts string) (all []Node) {
	for text := range strings.FieldsSeq(texts) {
		node, err := ParseNode(text)
		require.NoError(t, err)
		all = append(all, node)
	}
	return all
}

func plan(t *testing.T) Plan {
	return Plan{
		ControlPlanes: nodes(t, "a=192.0.2.11/24 b=192.0.2.12/24 c"), Workers: nodes(t, "010 w=192.0.2.21/24"),
		VirtualIP: "192.0.2.5", Gateway: "192.0.2.1",
		Shared: []config.File{{Name: "cluster.env", Data: []byte("MKS_POD_SUBNET=10.1.0.0/16")}},
	}
}

func TestEachNodeGetsWhatItNeedsAndNoMore(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "site")
	written, err := Create(dir, plan(t))
	require.NoError(t, err)
	require.Len(t, written, 7)
	secrets, err := ReadSecrets(filepath.Join(dir, SecretsFile))
	require.NoError(t, err)
	for i, name := range []string{"a", "b", "c", "010", "w"} {
		files, err := config.ReadFolder(filepath.Join(dir, name))
		require.NoError(t, err)
		c, warnings, err := config.Check(files...)
		require.NoError(t, err)
		assert.Empty(t, warnings)
		assert.Equal(t, []string{name, "192.0.2.5", "10.1.0.0/16"},
			[]string{c.Spec.Network.Hostname, c.Spec.APIServerEndpoint, c.Spec.PodSubnet})
		assert.Equal(t, i == 0, *c.Spec.InitControlPlane, name)
		assert.Equal(t, i < 3, c.Spec.ClusterRole == v1alpha1.RoleControlPlane, name)
		assert.Equal(t, i < 3, c.Spec.ClusterKeys == secrets.ClusterKeys, name)
		assert.Equal(t, i == 0 || i >= 3, c.Spec.BootstrapToken == secrets.BootstrapToken, name)
		assert.Empty(t, config.Redacted(c).Spec.ClusterKeys)
	}
	for _, path := range written {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.EqualValues(t, 0o600, info.Mode())
	}
	_, err = Create(dir, plan(t))
	assert.ErrorContains(t, err, "never replaced")
}

func TestAPlanWithAFaultWritesNothing(t *testing.T) {
	shared := func(text string) func(*Plan) { return func(p *Plan) { p.Shared[0].Data = []byte(text) } }
	for want, change := range map[string]func(*Plan){
		"give --virtual-ip":                    func(p *Plan) { p.VirtualIP = "" },
		"is not a host in 192.0.2.0/24":        func(p *Plan) { p.VirtualIP = "198.51.100.5" },
		"the virtual IP and b both have":       func(p *Plan) { p.VirtualIP = "192.0.2.12" },
		"the name a is taken":                  func(p *Plan) { p.Workers = nodes(t, "a") },
		"a and w both have":                    func(p *Plan) { p.Workers = nodes(t, "w=192.0.2.11/24") },
		"the config of ../up would be refused": func(p *Plan) { p.Workers = nodes(t, "../up") },
		"port 6443, not 443":                   func(p *Plan) { p.Endpoint = "192.0.2.5:443" },
		"a node's own name":                    shared("MKS_HOSTNAME=one"),
		"a new cluster gets its own":           shared("MKS_BOOTSTRAP_TOKEN=abcdef.0123456789abcdef"),
		"is not base64":                        shared("MKS_CLUSTER_KEYS=%"),
		"lacks ca.crt":                         shared("MKS_CLUSTER_KEYS=c2VjcmV0"),
		"must end in :NoSchedule":              shared("MKS_NODE_TAINTS=a=b"),
	} {
		p, dir := plan(t), filepath.Join(t.TempDir(), "site")
		change(&p)
		_, err := Create(dir, p)
		assert.ErrorContains(t, err, want)
		assert.NoDirExists(t, dir)
	}
}

func TestSecretsOfFormat1MakeAnAdminOfTheirCluster(t *testing.T) {
	secrets, err := ReadSecrets("testdata/secrets-1.yaml")
	require.NoError(t, err)
	text, err := secrets.Kubeconfig("")
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(path, text, 0o600))
	client, err := kube.ReadKubeconfig(path)
	require.NoError(t, err)
	assert.Equal(t, "https://192.0.2.5:6443", client.Host)

	pair, err := tls.X509KeyPair(client.CertData, client.KeyData)
	require.NoError(t, err)
	set, err := keys.Parse(secrets.ClusterKeys)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(set.CA())
	// A node's clock may be at its start.
	_, err = pair.Leaf.Verify(x509.VerifyOptions{
		Roots: roots, CurrentTime: pair.Leaf.NotBefore, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	assert.NoError(t, err)
	assert.Equal(t, 1970, pair.Leaf.NotBefore.Year())
	assert.Equal(t, keys.Admin.Organization, pair.Leaf.Subject.Organization)

	_, err = ReadSecrets(path)
	assert.ErrorContains(t, err, "is not the secrets.yaml")
}

func TestOneControlPlaneCanLaterTakeAVirtualIP(t *testing.T) {
	dir, p := t.TempDir(), plan(t)
	p.ControlPlanes, p.VirtualIP = p.ControlPlanes[:1], ""
	_, err := Create(dir, p)
	require.NoError(t, err)
	for name, endpoint := range map[string]string{"a": "", "w": "192.0.2.11"} {
		files, err := config.ReadFolder(filepath.Join(dir, name))
		require.NoError(t, err)
		c, err := config.Load(files...)
		require.NoError(t, err)
		assert.Equal(t, endpoint, c.Spec.APIServerEndpoint, name)
	}
	kubeconfig, err := os.ReadFile(filepath.Join(dir, KubeconfigFile))
	require.NoError(t, err)
	assert.Contains(t, string(kubeconfig), "https://192.0.2.11:6443")
}

func TestANodeInAnotherSubnetIsNamed(t *testing.T) {
	p := plan(t)
	assert.Empty(t, p.Warnings())
	p.Gateway, p.Workers = "", nodes(t, "far=198.51.100.21/24 narrow=192.0.2.22/28")
	_, err := Create(t.TempDir(), p)
	require.NoError(t, err)
	require.Len(t, p.Warnings(), 2)
	assert.Contains(t, p.Warnings()[0], "far is in 198.51.100.0/24, and the cluster is in 192.0.2.0/24")

	p.Shared[0].Data = []byte("MKS_CNI_PLUGIN=none")
	assert.Empty(t, p.Warnings(), "another pod network may span subnets")
}

func TestOneBoxMayUseDHCP(t *testing.T) {
	dir, p := t.TempDir(), Plan{ControlPlanes: nodes(t, "box")}
	_, err := Create(dir, p)
	require.NoError(t, err)
	kubeconfig, err := os.ReadFile(filepath.Join(dir, KubeconfigFile))
	require.NoError(t, err)
	assert.Contains(t, string(kubeconfig), "https://box:6443")
	require.Len(t, p.Warnings(), 1)
	assert.Contains(t, p.Warnings()[0], "ctl create kubeconfig --endpoint")

	p.Workers = nodes(t, "w")
	_, err = Create(t.TempDir(), p)
	assert.ErrorContains(t, err, "one stable address", "a worker could not find it")
}
