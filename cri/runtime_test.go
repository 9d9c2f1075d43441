package cri

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/BurntSushi/toml"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// write puts files under root, by their paths there.
func write(t *testing.T, root string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(root, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(content), 0o755))
	}
}

// install leaves only these programs on PATH.
func install(t *testing.T, programs ...string) {
	dir := t.TempDir()
	for _, program := range programs {
		write(t, dir, map[string]string{program: ""})
	}
	t.Setenv("PATH", dir)
}

// onMachine returns r on a machine of its own that has these files.
func onMachine(t *testing.T, r Runtime, files map[string]string) Runtime {
	install(t, append([]string{r.Name}, r.helpers...)...)
	r.root = t.TempDir()
	write(t, r.root, files)
	return r
}

func parse(t *testing.T, path string) (table map[string]any) {
	t.Helper()
	_, err := toml.DecodeFile(path, &table)
	require.NoError(t, err)
	return table
}

func TestSettingsAreAsInTheGoldenFiles(t *testing.T) {
	for _, c := range []struct {
		runtime     Runtime
		commandLine string
		golden      map[string]string
	}{
		{
			crio,
			"CONTAINERS_STORAGE_CONF=DIR/storage.conf crio --config DIR/crio.conf --config-dir /etc/monok8s/crio.conf.d" +
				" --registries-conf DIR/registries.conf --registries-conf-dir DIR/registries.conf.d",
			map[string]string{"crio.conf": "crio.toml", "storage.conf": "storage.toml"},
		},
		{
			containerd,
			" containerd --config DIR/config.toml",
			map[string]string{"config.toml": "containerd.toml", "mirrors/example.test:5000/hosts.toml": "hosts.toml"},
		},
	} {
		r := onMachine(t, c.runtime, nil)
		service, err := r.Configure(Settings{
			PauseImage: "example.com/pause:1", Seeded: []string{"example.test:5000/shop/web:2"},
		})
		require.NoError(t, err)
		line := strings.Join(service.Env, " ") + " " + service.Path + " " + strings.Join(service.Args, " ")
		assert.Equal(t, strings.ReplaceAll(c.commandLine, "DIR", "/run/monok8s/"+r.Name), line)
		for name, golden := range c.golden {
			assert.Equal(t, parse(t, filepath.Join("testdata", golden)), parse(t, filepath.Join(r.root, r.dir(), name)), name)
		}
	}
}

func TestTheUsersPolicyAndEndpointWin(t *testing.T) {
	r := onMachine(t, crio, map[string]string{"/etc/containers/policy.json": `{"default": [{"type": "reject"}]}`})
	_, err := r.Configure(Settings{Endpoint: "unix:///run/other.sock"})
	require.NoError(t, err)
	config := parse(t, filepath.Join(r.root, r.dir(), "crio.conf"))["crio"].(map[string]any)
	assert.Subset(t, config["image"], map[string]any{"signature_policy": "/etc/containers/policy.json"})
	assert.Subset(t, config["api"], map[string]any{"listen": "/run/other.sock"})
}

func TestNamed(t *testing.T) {
	for name, step := range map[string]string{"": "StartContainerd", "containerd": "StartContainerd",
		"crio": "StartCRIO"} {
		r, err := Named(name)
		require.NoError(t, err)
		assert.Equal(t, step, r.Step)
	}
	_, err := Named("cri-o")
	assert.ErrorContains(t, err, "use crio or containerd")
}

func TestInstalledPrefersCRIOAndNamesWhatIsMissing(t *testing.T) {
	for programs, want := range map[string]string{
		"containerd containerd-shim-runc-v2 crun":                           "containerd",
		"containerd containerd-shim-runc-v2 crun crio conmon nsenter pinns": "crio",
		"crio crun": "crio can't run without conmon, nsenter, pinns on PATH; install what is missing",
		"crun":      "no container runtime is on PATH; install CRI-O with conmon and crun, or containerd with crun",
	} {
		install(t, strings.Fields(programs)...)
		if r, err := Installed(); err != nil {
			assert.EqualError(t, err, want)
		} else {
			assert.Equal(t, want, r.Name)
		}
	}
}

func TestBothRuntimesGetTheLogins(t *testing.T) {
	const auth = `{"auths": {"https://Mirror.example.test:5000/v2/": {"username": "shop", "password": "s3\"cret"}}}`
	const encoded = "c2hvcDpzMyJjcmV0"

	r := onMachine(t, crio, nil)
	service, err := r.Configure(Settings{Auth: auth})
	require.NoError(t, err)
	assert.Contains(t, strings.Join(service.Args, " "), "--global-auth-file "+r.dir()+"/auth.json")
	file, err := os.ReadFile(filepath.Join(r.root, r.dir(), "auth.json"))
	require.NoError(t, err)
	assert.JSONEq(t, `{"auths": {"mirror.example.test:5000": {"auth": "`+encoded+`"}}}`, string(file))

	r = onMachine(t, containerd, nil)
	_, err = r.Configure(Settings{Auth: auth})
	require.NoError(t, err)
	value := any(parse(t, filepath.Join(r.root, r.dir(), "config.toml")))
	for key := range strings.FieldsSeq("plugins io.containerd.cri.v1.images registry configs mirror.example.test:5000 auth auth") {
		value = value.(map[string]any)[key]
	}
	assert.Equal(t, encoded, value)
}
