//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/e2e/nstest"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/rootfs/payload"
)

// siteReleases has each release that withSite has built, so that the stories share them.
var siteReleases = struct {
	sync.Mutex
	built map[string]qemutest.Release
}{built: map[string]qemutest.Release{}}

// withSite builds a release for the sandbox, with one edition of the site in it. A story calls it before t.Parallel,
// because a build takes every core.
func withSite(t *testing.T, release qemutest.Release, edition string) qemutest.Release {
	t.Helper()
	siteReleases.Lock()
	defer siteReleases.Unlock()
	key := fmt.Sprintf("%q %s", release, edition)
	if _, done := siteReleases.built[key]; !done {
		start := time.Now()
		release.Board, release.Flags = nstest.Board, slices.Concat(release.Flags, buildSite(t, "amd64").flags(t, edition))
		release.File(t)
		siteReleases.built[key] = release
		t.Logf("Built %s in %s", release.Version, time.Since(start).Round(time.Second))
	}
	return siteReleases.built[key]
}

// kubeRelease describes a release of a real Kubernetes minor version. The revision is empty, or like "-r1".
func kubeRelease(t *testing.T, minor, revision string) qemutest.Release {
	t.Helper()
	v, err := payload.Builder{Source: ".."}.KubernetesVersion(minor)
	require.NoError(t, err)
	return qemutest.Release{Version: v.String() + revision, Kube: minor}
}

// firstRelease returns the release that most stories start from.
func firstRelease(t *testing.T) qemutest.Release {
	t.Helper()
	return withSite(t, kubeRelease(t, payload.DefaultMinor, ""), "first")
}

// revisedRelease returns a release that differs from firstRelease only in its version.
func revisedRelease(t *testing.T) qemutest.Release {
	t.Helper()
	return withSite(t, kubeRelease(t, payload.DefaultMinor, "-r1"), "first")
}

// etcdTag returns how the tag of an etcd image starts.
func etcdTag(v version.Version) string { return strings.TrimPrefix(v.String(), "v") }
