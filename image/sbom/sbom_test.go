package sbom

import (
	"runtime/debug"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/mod/module"

	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/version"
)

func TestOnlyALicenseThatSPDXKnowsGetsAnID(t *testing.T) {
	for name, want := range map[string]License{
		"GPL-2":                      {ID: "GPL-2.0-only"},
		"LGPL-2.1+":                  {ID: "LGPL-2.1-or-later"},
		"GPL-3.0-or-later":           {ID: "GPL-3.0-or-later"},
		"BSD-3-clause":               {ID: "BSD-3-Clause"},
		"Expat":                      {ID: "MIT"},
		"GPL":                        {Name: "GPL"},
		"GPL-7":                      {Name: "GPL-7"},
		"GPL-2+ with Some exception": {Name: "GPL-2+ with Some exception"},
	} {
		assert.Equal(t, want, licenseNamed(name), name)
	}
}

func TestPackageURLIsEscaped(t *testing.T) {
	p := Package{Type: "deb", Distribution: "debian", Name: "libstdc++6", Version: "1:14+b1", Arch: "arm64", Source: "gcc"}
	assert.Equal(t, "pkg:deb/debian/libstdc%2B%2B6@1:14%2Bb1?arch=arm64&upstream=gcc", p.Component().PURL)
}

func TestProgramHasTheModulesThatWereLinked(t *testing.T) {
	p := programOf("/etcd", &debug.BuildInfo{
		GoVersion: "go1.26.8 X:something",
		Main:      debug.Module{Path: "a.test/main", Version: "v1.0.0"},
		Deps: []*debug.Module{
			{Path: "a.test/api", Version: "v0.0.0", Replace: &debug.Module{Path: "fork.test/api", Version: "v0.36.3"}},
			{Path: "a.test/local", Version: "v1.2.0", Replace: &debug.Module{Path: "/home/me/local", Version: fromFolder}},
		},
	})
	assert.Equal(t, Program{Place: "/etcd", GoVersion: "v1.26.8", Modules: []module.Version{
		{Path: "a.test/main", Version: "v1.0.0"}, {Path: "fork.test/api", Version: "v0.36.3"}, {Path: "a.test/local"},
	}}, p)
	own := debug.Module{Path: "a.test/b", Version: fromFolder}
	assert.Empty(t, programOf("/pause", &debug.BuildInfo{Main: own}).Modules)
}

func TestDocumentCanBeMadeAgainFromItsInventory(t *testing.T) {
	shared, unknown := module.Version{Path: "a.test/a", Version: "v1.0.0"}, module.Version{Path: "a.test/b"}
	programs := []Program{
		{Place: "/one", GoVersion: "v1.26.8", Modules: []module.Version{shared, unknown}},
		{Place: "/two", GoVersion: "v1.26.8", Modules: []module.Version{shared}},
	}
	crun := Package{Type: "apk", Distribution: "alpine", Name: "crun", Version: "1", Licenses: []string{"GPL-2+"}}
	m := manifest.Manifest{Version: version.MustParse("v1.36.3")}
	first := Inventory{
		Packages: []Component{crun.Component()}, Unlisted: []string{"--tools", "--kernel", "--tools"},
		Licenses: map[module.Version][]string{shared: {"MIT", "Home-made", "Expat"}},
	}.Document(m, programs)
	assert.Equal(t, "1 packages, 3 Go modules, 1 with no known licence", first.Summary())
	assert.Equal(t, []string{"--kernel", "--tools"}, first.Unlisted())
	assert.Contains(t, first.Dependencies,
		Dependency{"/two", []string{"pkg:golang/a.test/a@v1.0.0", "pkg:golang/stdlib@v1.26.8"}})

	data, err := first.Encode()
	require.NoError(t, err)
	parsed, err := Parse(data)
	require.NoError(t, err)
	slices.Reverse(programs)
	assert.Equal(t, first, parsed.Inventory().Document(m, programs))
}

// rebuild makes a document again from its own inventory.
func rebuild(t *testing.T, data []byte, programs []Program) []byte {
	d, err := Parse(data)
	require.NoError(t, err)
	data, err = d.Inventory().Document(manifest.Manifest{}, programs).Encode()
	require.NoError(t, err)
	return data
}

func FuzzDocument(f *testing.F) {
	linked := module.Version{Path: "a.test/a", Version: "v1.0.0"}
	programs := []Program{{Place: "/one", GoVersion: "v1.26.8", Modules: []module.Version{linked}}}
	seed, err := Inventory{
		Packages: []Component{Package{Type: "deb", Name: "crun", Licenses: []string{"GPL-2+"}}.Component()},
		Licenses: map[module.Version][]string{linked: {"MIT", "Home-made"}}, Unlisted: []string{"--tools"},
	}.Document(manifest.Manifest{}, programs).Encode()
	require.NoError(f, err)
	f.Add(seed)
	f.Add([]byte(`{"bomFormat": "CycloneDX", "components": [null, {"type": "library", "licenses": [{}]}]}`))
	f.Add([]byte(`{"bomFormat": "CycloneDX", "components": [{"type": "library", "bom-ref": "pkg:golang/stdlib@v1.26.8"}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := Parse(data); err == nil {
			once := rebuild(t, data, programs)
			require.Equal(t, string(once), string(rebuild(t, once, programs)))
		}
	})
}

func FuzzProgram(f *testing.F) {
	f.Add("mod\ta.test/main\t(devel)\t\ndep\ta.test/api\tv0.0.0\n=>\tfork.test/api\tv2.0.0+incompatible\th1:a\n")
	f.Add("dep\ta.test/local\tv1.2.0\n=>\t/home/me/local\t(devel)\t\n")
	f.Fuzz(func(t *testing.T, recorded string) {
		info, err := debug.ParseBuildInfo(recorded)
		if err != nil {
			return
		}
		for _, linked := range programOf("/one", info).Modules {
			require.NotEqual(t, fromFolder, linked.Version)
			require.Regexp(t, `^pkg:golang/[\w.~%:/-]*(@[\w.~%:-]+)?$`, moduleComponent(linked, nil).PURL)
		}
	})
}
