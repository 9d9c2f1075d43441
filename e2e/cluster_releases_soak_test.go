//go:build e2e && soak

package e2e

import (
	"flag"
	"testing"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/qemu/qemutest"
	"monok8s.io/monok8s/rootfs/payload"
)

const nextMinor = "1.37"

var stamped = flag.Bool("stamped", false, "upgrade to a stamped copy of the default Kubernetes, and not to "+nextMinor)

// releases are those of an upgrade to the next minor version. Each carries the site.
type releases struct {
	old, next qemutest.Release
	// broken is of the next minor, and its kubelet never starts. Its kubeadm first runs any /var/sabotage.
	broken qemutest.Release
	// These are the tags of the images.
	nextKubernetes, oldEtcd, nextEtcd string
}

const brokenKubelet = `#!/bin/sh
cd /var/lib/kubelet
echo '{"from": "the future"}' | tee cpu_manager_state memory_manager_state allocated_pods_state
echo 'featureGates: {FromTheFuture: true}' | tee -a /var/lib/kubelet/config.yaml "${1#--config=}"
exit 1
`

const sabotagedKubeadm = `#!/bin/sh
if [ -e /var/sabotage ]; then . /var/sabotage; fi
exec -a kubeadm "${0%/*}/kube" "$@"
`

// buildReleases must be called before t.Parallel.
func buildReleases(t *testing.T) releases {
	t.Helper()
	brokenFiles := map[string]string{"/usr/bin/kubelet": brokenKubelet, "/usr/bin/kubeadm": sabotagedKubeadm}
	r := releases{
		old:      firstRelease(t),
		broken:   nextRelease(t, "", brokenFiles),
		next:     nextRelease(t, "-r1", nil),
		oldEtcd:  etcdVersion(t, payload.DefaultMinor),
		nextEtcd: etcdVersion(t, nextMinor),
	}
	r.nextKubernetes = r.broken.Version
	if *stamped {
		r.nextEtcd = etcdTag(qemutest.StampedNextMinor(t).Etcd)
	}
	return r
}

// nextRelease builds a release of the next minor version, with some files replaced.
func nextRelease(t *testing.T, revision string, files map[string]string) qemutest.Release {
	t.Helper()
	release := kubeRelease(t, nextMinor, revision)
	if *stamped {
		release = qemutest.StampedNextMinor(t).Release(revision)
	}
	release.Files = files
	return withSite(t, release, "next")
}

func etcdVersion(t *testing.T, minor string) string {
	t.Helper()
	v, err := payload.Builder{Source: ".."}.EtcdVersion(minor)
	require.NoError(t, err)
	return etcdTag(v)
}
