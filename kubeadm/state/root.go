// Package state owns what a node stores about its cluster: the journal of kubeadm's phases, the settings that can't
// change, and saved copies of kubeadm's files. The releases in both slots read and write these formats.
package state

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/paths"
)

// The files and folders of kubeadm, the kubelet and etcd. Root.Path finds them.
const (
	AdminKubeconfig   = paths.Kubernetes + "/admin.conf"
	KubeletKubeconfig = paths.Kubernetes + "/kubelet.conf"
	// BootstrapKubeconfig holds a worker's token until its kubelet has a certificate.
	BootstrapKubeconfig = paths.Kubernetes + "/bootstrap-kubelet.conf"

	PKIDir = paths.Kubernetes + "/pki"
	CACert = PKIDir + "/ca.crt"
	// The API server reads these two here, because it has this folder mounted.
	EncryptionConfig = PKIDir + "/encryption.json"
	AuditPolicy      = PKIDir + "/audit-policy.json"
	ManifestDir      = paths.Kubernetes + "/manifests"

	KubeletDir  = "/var/lib/kubelet"
	KubeletCert = KubeletDir + "/pki/kubelet-client-current.pem"
	// The kubelet signs these two itself if they are missing, and serves whatever they hold.
	ServingCert = KubeletDir + "/pki/kubelet.crt"
	ServingKey  = KubeletDir + "/pki/kubelet.key"
	// KubeletConfigDir has a file for each slot, so that a trial can't damage the settings of its fallback.
	KubeletConfigDir = paths.State + "/kubelet"

	EtcdDir = "/var/lib/etcd"
	// RestoreSnapshot is etcd's snapshot, unpacked from a backup while that is restored.
	RestoreSnapshot = paths.ControlPlane + "/restore.db"
)

// Kubeconfigs is the pattern of the kubeconfigs that kubeadm writes.
const Kubeconfigs = paths.Kubernetes + "/*.conf"

// PKIFiles are the patterns of kubeadm's certificates and keys.
var PKIFiles = []string{
	PKIDir + "/*.crt", PKIDir + "/*.key", PKIDir + "/*.pub", PKIDir + "/etcd/*.crt", PKIDir + "/etcd/*.key",
	EncryptionConfig, AuditPolicy,
}

// Root is the folder of a node's file system: "/" on the node itself. Its methods take paths as the node sees them.
type Root string

// Path returns where this process finds one of the node's files.
func (r Root) Path(name string) string { return filepath.Join(string(r), name) }

// Name is the reverse of Path.
func (r Root) Name(path string) string {
	return filepath.Join("/", strings.TrimPrefix(path, filepath.Clean(string(r))))
}

// Exists reports whether there is a file, folder or link of that name.
func (r Root) Exists(name string) bool {
	_, err := os.Lstat(r.Path(name))
	return err == nil
}

// Glob returns the Path of each file that matches one of the patterns.
func (r Root) Glob(patterns ...string) (found []string) {
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(r.Path(pattern)) // Glob fails only on a malformed pattern.
		found = append(found, matches...)
	}
	return found
}

// Remove durably removes a file or folder, if it exists.
func (r Root) Remove(name string) error { return durable.RemoveAll(r.Path(name)) }

// Sync flushes what kubeadm and the kubelet have written. It leaves out the folders of pods, whose volumes may be
// on any disk.
func (r Root) Sync() error {
	err := durable.SyncTree(r.Path(paths.Kubernetes))
	kubeletFiles := r.Glob(
		filepath.Dir(KubeletDir), KubeletDir, KubeletDir+"/*.yaml", KubeletDir+"/pki", KubeletDir+"/pki/*")
	for _, path := range kubeletFiles {
		err = errors.Join(err, durable.Sync(path))
	}
	return err
}

// RemoveTempFiles removes the unfinished files that power cuts have left. Nothing may be writing them.
func (r Root) RemoveTempFiles() (err error) {
	const unfinished = "/.*.tmp"
	leftovers := r.Glob(
		paths.ControlPlane+unfinished, paths.Backups+unfinished, KubeletConfigDir+unfinished, RestoreSnapshot)
	for _, path := range leftovers {
		err = errors.Join(err, os.Remove(path))
	}
	return err
}
