package base

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

const (
	aKey    = "-----BEGIN PUBLIC KEY-----\none\n"
	anIndex = "aarch64/" + apkIndex
)

// folderOf takes names and contents in turn.
func folderOf(t *testing.T, files ...string) string {
	dir := t.TempDir()
	for file := range slices.Chunk(files, 2) {
		require.NoError(t, durable.WriteFile(filepath.Join(dir, file[0]), []byte(file[1]), 0o644))
	}
	return dir
}

func serverOf(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func repositoryLines(t *testing.T, host, mirror string) ([]string, error) {
	repos, err := apk{Host: host}.repositories(mirror, "v9", "aarch64")
	if err != nil {
		return nil, err
	}
	return repos.list(t.Context())
}

func TestAlpineMirrorIsARootABranchOrOneRepository(t *testing.T) {
	dir := folderOf(t, "v9/main/"+anIndex, "", "v9/community/"+anIndex, "", "v9/testing/"+anIndex, "", "v8/main/"+anIndex, "")
	for given, root := range map[string]string{dir: dir, "file://" + dir: dir, serverOf(t, http.FileServer(http.Dir(dir))): ""} {
		if root == "" {
			root = given
		}
		for under, want := range map[string][]string{
			"":             {root + "/v9/main", root + "/v9/community"},
			"/v9/":         {root + "/v9/main", root + "/v9/community"},
			"/v8":          {root + "/v8/main"},
			"/v9/testing/": {root + "/v9/testing"},
		} {
			lines, err := repositoryLines(t, "", given+under)
			require.NoError(t, err)
			assert.Equal(t, want, lines, given+under)
		}
		_, err := repositoryLines(t, "", given+"/v9/main/aarch64")
		assert.ErrorContains(t, err, "no APKINDEX.tar.gz in any of v9/main/aarch64, main/aarch64, aarch64")
	}
}

func TestAlpineHostProvidesItsRepositoriesAndItsKeysForTheTarget(t *testing.T) {
	own := folderOf(t, anIndex, "")
	host := folderOf(t,
		"etc/apk/repositories", "/media/cdrom/apks\n#https://off.example.test\n\nhttps://example.test/main\n"+
			"@edge https://example.test/edge\n"+own,
		"etc/apk/keys/host.pub", aKey, "usr/share/apk/keys/target.pub", aKey, "usr/share/apk/keys/aarch64/README", "")
	require.NoError(t, os.Symlink("../target.pub", host+"/usr/share/apk/keys/aarch64/target.pub"))

	lines, err := repositoryLines(t, host, "")
	require.NoError(t, err)
	assert.Equal(t, []string{"https://example.test/main", own}, lines)
	keys, err := apk{Host: host}.keys("", "aarch64")
	require.NoError(t, err)
	assert.Equal(t, apkKeys{dir: host + "/usr/share/apk/keys/aarch64", inputs: []string{"target.pub", aKey}}, keys)
}

func TestAlpineCacheKeyCoversWhatChangesTheBase(t *testing.T) {
	inputs := func(index, keyName, key string, kernel bool, kube string) []string {
		o := Request{Arch: "arm64", Mirror: folderOf(t, anIndex, index), Keys: folderOf(t, keyName, key), Kernel: kernel, Kube: kube}
		job, err := apk{}.plan("v9", Alpine.packages(o), o)
		require.NoError(t, err)
		return job.inputs
	}
	first := inputs("index", "a.pub", aKey, true, "1.36")
	assert.Equal(t, first, inputs("index", "a.pub", aKey, true, "1.36"), "the same in other folders")
	assert.NotEqual(t, first, inputs("newer", "a.pub", aKey, true, "1.36"))
	assert.NotEqual(t, first, inputs("index", "b.pub", aKey, true, "1.36"))
	assert.NotEqual(t, first, inputs("index", "a.pub", aKey+"two", true, "1.36"))
	assert.NotEqual(t, first, inputs("index", "a.pub", aKey, false, "1.36"))
	assert.NotEqual(t, first, inputs("index", "a.pub", aKey, true, "1.37"))
}

func TestAlpineFetchSaysWhatToDo(t *testing.T) {
	t.Setenv("MONOK8S_CACHE", t.TempDir())
	t.Setenv("PATH", t.TempDir())
	source := Alpine
	source.Installer = apk{Host: t.TempDir()}
	mirror, keys := folderOf(t, anIndex, ""), folderOf(t, "a.pub", aKey)
	for want, o := range map[string]Request{
		"give --mirror an Alpine mirror's URL":  {Keys: keys},
		"neither a URL nor a folder":            {Mirror: mirror + "/absent", Keys: keys},
		"neither a folder nor an http or https": {Mirror: "ftp://example.test", Keys: keys},
		"a path with a space":                   {Mirror: "my packages", Keys: keys},
		"usr/share/apk/keys/aarch64 of any":     {Mirror: mirror},
		"has none; give --repo-keys":            {Mirror: mirror, Keys: folderOf(t, "a.rsa", "-----BEGIN PRIVATE KEY-----")},
		"--repo-keys must be a folder":          {Mirror: mirror, Keys: keys + "/a.pub"},
		"apk-tools-static":                      {Mirror: mirror, Keys: keys},
	} {
		o.Arch = "arm64"
		_, err := source.Fetch(t.Context(), o, t.Output())
		assert.ErrorContains(t, err, want)
	}
}

func TestFailingAlpineMirrorIsNamedWithoutItsPassword(t *testing.T) {
	server := serverOf(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	_, err := repositoryLines(t, "", "http://me:secret@"+server[len("http://"):])
	require.ErrorContains(t, err, "401 Unauthorized")
	assert.NotContains(t, err.Error(), "secret")
}

func TestAPKRunsNoScriptsAndIgnoresThisMachinesSettings(t *testing.T) {
	add := apkAdd{arch: "aarch64", keys: "/keys", work: "/w", packages: []string{"crun"}}
	args := []string{
		"add", "--initdb", "--no-scripts", "--no-cache", "--no-progress",
		"--root", "/w/root", "--arch", "aarch64", "--keys-dir", "/keys", "--repositories-file", "/w/repositories",
	}
	assert.Equal(t, slices.Concat(args, []string{"crun"}), add.command(true).Args)
	assert.Equal(t, slices.Concat(args, []string{"--no-chown", "crun"}), add.command(false).Args)
	assert.Contains(t, add.command(true).Env, "APK_CONFIG=/dev/null")
}

func TestAPKsFailureNamesItsCause(t *testing.T) {
	const (
		fine = "fetch https://example.test/aarch64/APKINDEX.tar.gz\n( 1/20) Installing musl (1.2.5-r0)\n" +
			"ERROR: 9 errors updating directory permissions\n"
		untrusted = "WARNING: opening /repo: UNTRUSTED signature\n"
		missing   = "ERROR: unable to select packages:\n  cri-o (no such package):\n"
	)
	assert.NoError(t, checkAPKOutput(false, fine))
	assert.ErrorContains(t, checkAPKOutput(true, fine+missing),
		"base:\n  ERROR: unable to select packages:\n    cri-o (no such package):\nthe base needs both")
	assert.ErrorContains(t, checkAPKOutput(true, untrusted+missing), "/repo: UNTRUSTED signature\nnone of the keys signed")
	assert.ErrorContains(t, checkAPKOutput(true, "ERROR: No space left on device\n"), "No space left")
	assert.ErrorContains(t, checkAPKOutput(false, "WARNING: opening /repo: BAD signature\n"+fine),
		"the repository is damaged", "though apk went on")
}

func TestUnpackedAlpineKeepsNothingOfTheRun(t *testing.T) {
	unpacked := func(run string) []byte {
		root, entry := tree.Tree{}, t.TempDir()
		for _, name := range []string{"/var/log/apk.log", "/lib/apk/db/scripts.tar", "/etc/apk/world"} {
			require.NoError(t, root.Put(name, tree.File([]byte(run))))
		}
		require.NoError(t, root.Put("/lib/apkovl", tree.File([]byte("from a package"))))
		require.NoError(t, root.Put(apkDatabase, tree.File([]byte("P:musl"))))
		require.NoError(t, saveUnpacked(entry, root, ""))
		tar, err := os.ReadFile(filepath.Join(entry, archive))
		require.NoError(t, err)
		return tar
	}
	first := unpacked("on Monday, as root")
	assert.True(t, bytes.Equal(first, unpacked("on Tuesday")))
	assert.True(t, bytes.Contains(first, []byte("from a package")))
	assert.True(t, bytes.Contains(first, []byte("P:musl")))
}

func TestCRIOOfAnotherMinorGetsAWarning(t *testing.T) {
	installed := []byte("P:conmon\nV:2.1.11-r0\n\nC:Q1\nP:cri-o\nV:1.34.0-r0\n")
	assert.Empty(t, crioSkew(installed, "1.34"))
	assert.Empty(t, crioSkew([]byte("P:busybox\nV:1.37.0-r0\n"), ""))
	assert.Contains(t, crioSkew(installed, "1.36"), "made for Kubernetes 1.34, and this release has 1.36")
	assert.Contains(t, crioSkew(installed, "1.37"), "Alpine v3.25 has CRI-O 1.37")
	assert.Contains(t, crioSkew(installed, "1.35"),
		"No stable branch of Alpine has CRI-O 1.35, so choose --kube 1.36 or 1.37")
}

func TestAlpinesBranchFollowsKubernetes(t *testing.T) {
	t.Setenv("MONOK8S_CACHE", t.TempDir())
	for kube, branch := range map[string]string{"": "v3.24", "1.35": "v3.24", "1.36": "v3.24", "1.37": "v3.25"} {
		_, err := Alpine.Fetch(t.Context(), Request{Arch: "arm64", Mirror: t.TempDir(), Kube: kube}, t.Output())
		assert.ErrorContains(t, err, "in any of "+branch+"/main/aarch64", kube)
	}
}
