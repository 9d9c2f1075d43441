package kubeadmtest

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/cri/seed"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm/etcd"
)

// Release returns a release's Kubernetes, for versions such as "v1.36.3" and "3.6.17".
func Release(kubernetes, etcd string) manifest.Kubernetes {
	const repository = "images.example.com/"
	return manifest.Kubernetes{Version: version.MustParse(kubernetes), Images: manifest.Images{
		APIServer:         repository + "kube-apiserver:" + kubernetes,
		ControllerManager: repository + "kube-controller-manager:" + kubernetes,
		Scheduler:         repository + "kube-scheduler:" + kubernetes,
		Proxy:             repository + "kube-proxy:" + kubernetes,
		Etcd:              repository + "etcd:" + etcd + "-0",
		CoreDNS:           repository + "coredns/coredns:v1.14.2",
		Pause:             repository + "pause:3.10.1",
	}}
}

// SeedImages adds tiny images to the OCI layout in dir. They share one layer, which has an empty etcdutl.
func SeedImages(t testing.TB, dir string, refs ...string) {
	t.Helper()
	blob := func(kind types.MediaType, data []byte) v1.Descriptor {
		digest, size, err := v1.SHA256(bytes.NewReader(data))
		require.NoError(t, err)
		require.NoError(t, writeFile(filepath.Join(dir, "blobs", digest.Algorithm, digest.Hex), data))
		return v1.Descriptor{MediaType: kind, Digest: digest, Size: size}
	}
	var files bytes.Buffer
	archive := tar.NewWriter(&files)
	require.NoError(t, archive.WriteHeader(&tar.Header{Name: etcd.Etcdutl, Mode: 0o755}))
	require.NoError(t, archive.Close())
	layers := []v1.Descriptor{blob(types.OCIUncompressedLayer, files.Bytes())}

	index, indexPath := v1.IndexManifest{SchemaVersion: 2}, filepath.Join(dir, "index.json")
	if existing, err := os.ReadFile(indexPath); err == nil {
		require.NoError(t, json.Unmarshal(existing, &index))
	}
	for _, ref := range refs {
		config := blob(types.OCIConfigJSON, toJSON(map[string]string{"author": ref}))
		entry := blob(types.OCIManifestSchema1, toJSON(v1.Manifest{SchemaVersion: 2, Config: config, Layers: layers}))
		entry.Annotations = map[string]string{seed.RefAnnotation: ref}
		isSame := func(other v1.Descriptor) bool { return other.Annotations[seed.RefAnnotation] == ref }
		index.Manifests = append(slices.DeleteFunc(index.Manifests, isSame), entry)
	}
	require.NoError(t, writeFile(indexPath, toJSON(index)))
}
