package base

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/image/sbom"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

const alpineDatabase = `P:musl
V:1.2.5-r0
A:aarch64
L:MIT AND (BSD-2-Clause OR custom)
o:musl-source
F:lib
R:ld-musl-aarch64.so.1

P:linux-test
F:boot
R:vmlinuz-test

P:tool
F:usr/bin
R:tool

P:unused
F:usr/bin
R:unused

P:only-a-link
F:bin
R:mount
`

func packageNames(c Pruned) (names []string) {
	for _, p := range c.Packages {
		names = append(names, p.Name)
	}
	return names
}

func TestOnlyPackagesOfWhichAFileIsKeptAreListed(t *testing.T) {
	root := splitMusl(t, tree.Tree{
		apkDatabase:          textFile(alpineDatabase),
		muslLoader:           fakeELF{text: "musl"}.node(),
		"/boot/vmlinuz-test": tree.File(compressed(t, ".gz", kernelImage(""))),
		"/usr/bin/tool":      fakeELF{text: "Alpine's tool"}.node(),
		"/usr/bin/unused":    fakeELF{text: "unused"}.node(),
	})
	c := mustPrune(t, root, parts{}, needing("tool"))
	assert.Equal(t, []string{"musl", "linux-test", "tool"}, packageNames(c))
	assert.Empty(t, c.Unlisted)
	assert.Contains(t, c.Packages, sbom.Package{
		Type: "apk", Distribution: "alpine", Name: "musl", Version: "1.2.5-r0", Arch: "aarch64", Source: "musl-source",
		Licenses: []string{"MIT", "BSD-2-Clause", "custom"},
	})

	c = mustPrune(t, root, parts{
		kernel: &input{data: kernelImage("the user's")}, config: &input{data: []byte("CONFIG_EXT4_FS=y\n")},
		tools: []*input{{folder: filesOf(t, tree.Tree{"/usr/bin/tool": fakeELF{text: "the user's tool"}.node()})}},
	}, needing("tool"))
	assert.Equal(t, []string{"musl"}, packageNames(c))
	assert.Equal(t, []string{"--kernel", "--tools"}, c.Unlisted)
}

func TestToolsWithADatabaseAreListedAndARootWithoutOneIsNot(t *testing.T) {
	tools := mergedGlibc(t, tree.Tree{
		"/usr/lib/os-release": textFile("ID=ubuntu\n"),
		"/usr/sbin/tool":      glibcProgram(""),
		dpkgDir + "/status": textFile("Package: tool\nArchitecture: arm64\nSource: tools (1.0-1)\nVersion: 1:1.0-1+b1\n" +
			"Description: a tool\n Version: 2 is planned\n\n"),
		dpkgDir + "/info/tool:arm64.list": textFile("/.\n/sbin\n/sbin/tool\n"),
		"/usr/share/doc/tool":             tree.Link("tools"),
		"/usr/share/doc/tools/copyright":  textFile("Files: *\nLicense: GPL-2+\n"),
	})
	c := mustPrune(t, splitMusl(t, nil), parts{tools: []*input{tools}}, needing("tool"))
	assert.Equal(t, []sbom.Package{{
		Type: "deb", Distribution: "ubuntu", Name: "tool", Version: "1:1.0-1+b1", Arch: "arm64", Source: "tools",
		Licenses: []string{"GPL-2+"},
	}}, c.Packages)
	assert.Equal(t, []string{"--rootfs"}, c.Unlisted)
}

func TestLicensesInACopyrightFile(t *testing.T) {
	for copyright, want := range map[string][]string{
		"Format: x\n\nFiles: *\nLicense: GPL-1+ or Artistic, and Expat\n text\n\nFiles:\n lib/*\nLicense: Expat\n\n" +
			"Files: debian/*\nLicense: ISC\n\nLicense: Zlib\n text\n": {"Artistic", "Expat", "GPL-1+"},
		"Files: *\nLicense: GPL-3+ with Bison exception\n": {"GPL-3+ with Bison exception"},
		"See /usr/share/common-licenses/GPL-2.\n":          nil,
		"Files: debian/*\n src/*\nLicense: ISC\n":          {"ISC"},
	} {
		assert.Equal(t, want, copyrightLicenses(copyright), copyright)
	}
}

// An SBOM can't have a package or a licence without a name.
func FuzzPackageDatabases(f *testing.F) {
	f.Add(alpineDatabase, "", "")
	f.Add("Package: tool\nArchitecture: arm64\nSource: tools (1)\n", "/usr/bin/tool\n", "Files: *\nLicense: GPL-2+ or (MIT)\n")
	f.Fuzz(func(t *testing.T, database, list, copyright string) {
		layer := tree.Tree{
			apkDatabase: textFile(database), dpkgDir + "/status": textFile(database), "/usr/bin/tool": textFile("tool"),
			dpkgDir + "/info/tool.list": textFile(list), "/usr/share/doc/tool/copyright": textFile(copyright),
		}
		for _, p := range append(apkPackages(layer), dpkgPackages(layer)...) {
			require.NotEmpty(t, p.Name)
			require.NotContains(t, p.Name+p.Version, "\n")
			for _, license := range p.Licenses {
				require.Equal(t, []string{license}, licenseNames(license))
			}
		}
	})
}
