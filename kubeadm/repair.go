package kubeadm

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/etcd"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/state"
)

// kubeadmFiles are the patterns of all files that Repair looks after.
var kubeadmFiles = slices.Concat(
	state.PKIFiles, revertibleManifests, []string{state.Manifest(state.EtcdPod), state.Kubeconfigs})

// kubeadmName matches the files that kubeadm writes. The user may keep others beside them, such as an identity
// provider's CA, and must be able to edit and delete those.
var kubeadmName = regexp.MustCompile(`\.yaml$|/pki/etcd/(ca|server|peer|healthcheck-client)\.|` +
	`/pki/(ca|sa|front-proxy-(ca|client)|apiserver(-(etcd|kubelet)-client)?|encryption|audit-policy)\.|` +
	`/(admin|super-admin|controller-manager|scheduler|kubelet)\.conf$`)

// Repair keeps good copies of kubeadm's files, and puts them back when a power cut or a failed upgrade has damaged
// the files.
type Repair struct{ cluster Cluster }

// SaveGoodFiles saves the copies that Run puts back. A file that is missing or damaged keeps its earlier copy.
func (r Repair) SaveGoodFiles() error {
	root := r.cluster.Root
	live, err := root.ReadFiles(kubeadmFiles...)
	if err != nil {
		return err
	}
	delete(live, state.BootstrapKubeconfig)
	good, _ := root.LoadSet(state.GoodSet) // A damaged set is replaced.
	maps.Copy(live, neededRepairs(live, good))
	return root.SaveSet(state.GoodSet, live)
}

// Run undoes an unfinished move of a lone etcd or change of settings, and puts back the files that are missing or half
// written. It leaves a file that has merely been edited.
func (r Repair) Run(ctx context.Context) error {
	c := r.cluster
	if err := errors.Join((etcdMove{c}).undoLone(ctx), SettingsChange{cluster: c}.Undo(ctx)); err != nil {
		return err
	}
	live, err := c.Root.ReadFiles(kubeadmFiles...)
	if err != nil {
		return err
	}
	good, err := c.Root.LoadSet(state.GoodSet)
	if err != nil {
		// The files themselves may well be whole, and the next SaveGoodFiles replaces the set.
		slog.Warn("nothing can be repaired", "cause", err)
	}
	needed := neededRepairs(live, good)
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		c.Say("Repaired %s, which was missing or half written", name)
	}
	return errors.Join(
		r.replace(ctx, needed),
		etcd.DataOf(c.Root).MarkUsed(),
		// kubeadm leaves copies there at each upgrade, and never removes them.
		os.RemoveAll(c.Root.Path(paths.Kubernetes+"/tmp")),
	)
}

// Damaged names the files that Run would put back.
func (r Repair) Damaged() ([]string, error) {
	live, liveErr := r.cluster.Root.ReadFiles(kubeadmFiles...)
	good, _ := r.cluster.Root.LoadSet(state.GoodSet) // With a damaged set, nothing can be repaired.
	if liveErr != nil {
		return nil, liveErr
	}
	return slices.Sorted(maps.Keys(neededRepairs(live, good))), nil
}

// replace writes files that may be in use. It first stops each pod whose manifest changes: a kubelet that has not
// reached the API since it started never stops a pod, and so never starts the pod's successor.
func (r Repair) replace(ctx context.Context, files state.FileSet) error {
	root := r.cluster.Root
	changes := func(pod string) bool {
		live, _ := os.ReadFile(root.Path(state.Manifest(pod))) // A missing manifest counts as different.
		next, ok := files[state.Manifest(pod)]
		return ok && !bytes.Equal(live, next)
	}
	for _, pod := range state.StaticPods {
		// Without etcd an API server hangs, and a new kubelet then waits minutes for it before it mounts etcd's volumes.
		if changes(pod) || pod == state.APIServerPod && changes(state.EtcdPod) {
			if err := r.cluster.stopPod(ctx, pod); err != nil {
				return err
			}
		}
	}
	return root.WriteFiles(files)
}

// neededRepairs returns the good copies that must replace live files.
func neededRepairs(live, good state.FileSet) state.FileSet {
	needed := state.FileSet{}
	for name, data := range good {
		if bytes.Equal(live[name], data) || !kubeadmName.MatchString(name) {
			continue
		}
		if cutShort := bytes.HasPrefix(data, live[name]); cutShort || checkFile(name, live[name]) != nil {
			needed[name] = data
		}
		// kubeadm renews a certificate by writing a new key first, so a power cut can leave a pair that doesn't match.
		stem := strings.TrimSuffix(name, path.Ext(name))
		if crt, key := stem+".crt", stem+".key"; good[crt] != nil && good[key] != nil {
			if _, err := tls.X509KeyPair(live[crt], live[key]); err != nil {
				needed[crt], needed[key] = good[crt], good[key]
			}
		}
	}
	return needed
}

func checkFile(name string, data []byte) error {
	if path.Ext(name) == ".yaml" {
		_, err := state.ImageIn(data)
		return err
	}
	return pki.CheckFile(name, data)
}

// CheckEtcdData keeps etcd from starting as a new, empty cluster in place of a lost one. With wipe, it removes what
// is left of a first start that no client has seen.
func (r Repair) CheckEtcdData(wipe bool) error {
	c, data := r.cluster, etcd.DataOf(r.cluster.Root)
	record, err := c.journal().Load()
	if err != nil || c.IsWorker() {
		return err
	}
	_ = data.Restrict() // etcd restricts what it writes there anyway.
	switch {
	case record.EtcdHasData():
		return c.Backups().Advise(data.Check())
	case wipe:
		return data.Wipe()
	}
	return nil
}
