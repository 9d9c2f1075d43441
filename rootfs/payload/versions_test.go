package payload

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/mod/modfile"

	"monok8s.io/monok8s/internal/version"
)

func TestAVersionFileOverridesTheModulesVersion(t *testing.T) {
	b := Builder{Source: t.TempDir()}
	require.NoError(t, os.CopyFS(b.moduleDir(""), os.DirFS(".")))
	before, err := b.KubernetesVersion("1.35")
	require.NoError(t, err)

	kubernetes, etcd := version.MustParse("v1.99.0"), version.MustParse("v3.6.99")
	require.NoError(t, b.SetVersions("1.36", kubernetes, etcd))
	for minor, want := range map[string]version.Version{"1.35": before, "1.36": kubernetes} {
		got, err := b.KubernetesVersion(minor)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	got, err := b.EtcdVersion("1.36")
	require.NoError(t, err)
	assert.Equal(t, etcd, got)

	path := filepath.Join(b.moduleDir("kubernetes/1.36"), versionFile)
	require.NoError(t, os.WriteFile(path, []byte("latest\n"), 0o644))
	_, err = b.KubernetesVersion("1.36")
	assert.ErrorContains(t, err, path+`: "latest" is not a version`)
}

// Where two modules require different versions of a third, a cold build compiles it twice, and all that imports it.
func TestTheModulesOfADefaultReleaseRequireTheSameVersions(t *testing.T) {
	mayDiffer := func(dependency string) bool {
		return strings.HasPrefix(dependency, "go.etcd.io/etcd/") || // Kubernetes keeps its own storage client.
			strings.HasPrefix(dependency, "github.com/Microsoft/") || // The payload needs these only on Windows.
			dependency == "github.com/coredns/caddy" // kubeadm and CoreDNS each keep their own Corefile parser.
	}
	type use struct{ path, version string }
	first := map[string]use{}
	for _, module := range []string{
		"../..", "kubernetes/" + DefaultMinor, "etcd/" + etcdMinors[DefaultMinor], "containerd", "coredns", "cni",
	} {
		path := filepath.Join("rootfs", "payload", module, "go.mod")
		data, err := os.ReadFile(filepath.Join(module, "go.mod"))
		require.NoError(t, err)
		file, err := modfile.ParseLax(path, data, nil)
		require.NoError(t, err)
		for _, required := range file.Require {
			dependency, own := required.Mod.Path, use{path, required.Mod.Version}
			other, seen := first[dependency]
			if !seen {
				first[dependency] = own
			} else if own.version != other.version && !mayDiffer(dependency) {
				t.Errorf("%s is %s in %s, but %s in %s; raise the lower version",
					dependency, own.version, own.path, other.version, other.path)
			}
		}
	}
}

// Other compiler flags would make the go command compile every package a second time.
func TestTheMakefileCompilesWithThePayloadsFlags(t *testing.T) {
	makefile, err := os.ReadFile("../../Makefile")
	require.NoError(t, err)
	assert.Contains(t, string(makefile), "export GOFLAGS := $(GOFLAGS) "+strings.Join(compilerFlags, " ")+" ")
}
