package kubeadm

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"path"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/internal/jsonfile"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/users"
	"monok8s.io/monok8s/kubeadm/encryption"
	"monok8s.io/monok8s/kubeadm/patch"
	"monok8s.io/monok8s/kubeadm/state"
)

// auditPolicy records what people change, and their reads of Secrets. Programs are left out, to spare the flash.
//
//go:embed audit_policy.json
var auditPolicy []byte

// UseKeys gives a control plane a record's keys and the audit policy, and returns the keys' file. A node that has these
// files gets the flags for them, whenever kubeadm next writes its manifests.
func (c Cluster) UseKeys(r encryption.Record) (file []byte, err error) {
	if file, err = r.File(c.Root); err != nil {
		return nil, err
	}
	live, err := c.Root.ReadFiles(state.AuditPolicy, state.EncryptionConfig)
	if err == nil && live[state.AuditPolicy] == nil {
		err = c.Root.WriteFiles(state.FileSet{state.AuditPolicy: auditPolicy})
	}
	if err == nil && !bytes.Equal(live[state.EncryptionConfig], file) {
		err = c.Root.WriteFiles(state.FileSet{state.EncryptionConfig: file})
	}
	return file, err
}

// makeKeys gives a new cluster its first key, unless its owner has an encryption config of their own.
func (c Cluster) makeKeys() (err error) {
	if !slices.Contains(patch.Entries([]byte(c.Spec.KubeadmPatch)), "apiServer's "+state.EncryptionFlag) {
		_, err = c.UseKeys(encryption.New())
	}
	return err
}

// HasOwnEncryption reports whether a cluster's API servers have an encryption config that is not monok8s's.
func HasOwnEncryption(ctx context.Context, client *kube.Client) (bool, error) {
	text, err := storedConfigKey.read(ctx, client)
	var stored struct{ APIServer component }
	err = cmp.Or(err, yaml.Unmarshal(text, &stored))
	return slices.ContainsFunc(stored.APIServer.ExtraArgs, func(a arg) bool {
		return a.Name == state.EncryptionFlag && a.Value != state.EncryptionConfig
	}), err
}

// publishKeys tells the control planes that will join of a new cluster's key.
func (c Cluster) publishKeys(ctx context.Context) error {
	admin, err := c.API().Admin()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout(time.Minute))
	defer cancel()
	return encryption.InCluster.Edit(ctx, admin, func(r *encryption.Record) error {
		r.Adopt(encryption.Own(c.Root))
		r.Rewritten = r.Write
		return nil
	})
}

// fetchProtection is for a joining control plane that has the CA's key. That node already answers `ctl --node`, so it
// gets the list of users now too.
func (c Cluster) fetchProtection(ctx context.Context) error {
	clients := c.API()
	clients.Address = c.Spec.APIServerEndpoint
	admin, err := clients.Admin()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout(time.Minute))
	defer cancel()
	list, err := users.InCluster.Get(ctx, admin)
	if err == nil && !list.IsEmpty() {
		err = jsonfile.Write(c.Root.Path(paths.Users), list, 0o644)
	}
	if err != nil {
		return err
	}
	r, err := encryption.InCluster.Get(ctx, admin)
	if err == nil && r.Latest() != "" {
		_, err = c.UseKeys(r)
	}
	return err
}

// LacksProtection reports whether the node has got its keys after kubeadm wrote its manifests.
func (c Cluster) LacksProtection() bool {
	return c.Root.Exists(state.EncryptionConfig) && c.Root.APIServerFlag(state.EncryptionFlag) == ""
}

// protect turns on the encryption and the audit log, and turns off profiling. A kubeadmPatch that has its own flags for
// one of these replaces all of monok8s's for it.
func (r runner) protect(config *clusterConfiguration) {
	if r.forKubelet || !r.cluster.Root.Exists(state.EncryptionConfig) {
		return
	}
	server, noProfiling := &config.APIServer, arg{"profiling", "false"}
	r.addFlags(server, "apiServer's "+state.EncryptionFlag,
		arg{state.EncryptionFlag, state.EncryptionConfig}, arg{state.EncryptionFlag + "-automatic-reload", "true"})
	// The sizes are in MB.
	if r.addFlags(server, "apiServer's audit-", arg{"audit-policy-file", state.AuditPolicy}, arg{"audit-log-path", paths.AuditLog},
		arg{"audit-log-maxsize", "2"}, arg{"audit-log-maxbackup", "10"}, arg{"audit-log-maxage", "366"}) {
		folder := path.Dir(paths.AuditLog)
		server.ExtraVolumes = []volume{{"monok8s-audit", folder, folder, corev1.HostPathDirectoryOrCreate}}
	}
	r.addFlags(server, "apiServer's profiling", noProfiling)
	r.addFlags(&config.ControllerManager, "controllerManager's profiling", noProfiling)
	r.addFlags(&config.Scheduler, "scheduler's profiling", noProfiling)
}
