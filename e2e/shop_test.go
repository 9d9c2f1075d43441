//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/sandbox"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/rootfs/payload"
)

// updateHost is the gateway's name in the /etc/hosts of a shop's releases.
const updateHost = "updates.example.test"

// shop describes a release for the sandbox with a variant of the site in it.
type shop struct {
	revision int
	// edition is what its image serves, by default "first".
	edition string
	// change edits the first edition's manifests.
	change func(manifests string) string
	// lostHost leaves updateHost out.
	lostHost bool
	flags    []string
}

func (s shop) build(t *testing.T) qemutest.Release {
	t.Helper()
	release := kubeRelease(t, payload.DefaultMinor, "")
	if s.revision > 0 {
		release.Version += fmt.Sprint("-r", s.revision)
	}
	if !s.lostHost {
		release.Files = map[string]string{"/etc/hosts": fmt.Sprintf("127.0.0.1 localhost\n%s %s\n", sandbox.Gateway.Addr(),
			updateHost)}
	}
	var manifests string
	for _, name := range []string{"pods.yaml", "first.yaml"} {
		text, err := os.ReadFile(filepath.Join("testdata/site", name))
		require.NoError(t, err)
		manifests += "---\n" + string(text)
	}
	if s.change != nil {
		manifests = s.change(manifests)
	}
	image := writeTemp(t, "site.tar", string(buildSite(t, "amd64").image(t, cmp.Or(s.edition, "first"))))
	release.Board = nstest.Board
	release.Flags = append(s.flags, "--images", image, "--manifests", filepath.Dir(writeTemp(t, "site.yaml", manifests)))
	release.File(t)
	return release
}

// nextObjects changes one object, drops one and adds one.
func nextObjects(manifests string) string {
	return strings.NewReplacer("{edition: first}", "{edition: next}", "name: retired", "name: added").Replace(manifests)
}

func refusedObject(manifests string) string {
	return nextObjects(manifests) + "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: typo}, dtaa: {}}\n"
}
