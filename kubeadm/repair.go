package kubeadm

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"monok8s.io/monok8s/internal/paths"
)

var (
	pkiFiles     = []string{pkiDir + "/*.crt", pkiDir + "/*.key", pkiDir + "/*.pub", pkiDir + "/etcd/*.crt", pkiDir + "/etcd/*.key"}
	kubeadmFiles = slices.Concat(pkiFiles, revertible, []string{manifestOf(etcdPod), paths.Kubernetes + "/*.conf"})
)

// KeepGood saves what Repair goes by. A file that is not sound keeps its earlier copy.
func (c Cluster) KeepGood() error {
	live, err := c.collect(kubeadmFiles...)
	if err != nil {
		return err
	}
	delete(live, bootstrapKubeconfig)
	good, _ := c.loadSet(goodSet) // A damaged one is replaced.
	maps.Copy(live, repairs(live, good))
	return c.saveSet(goodSet, live)
}

// Repair undoes what a power cut or a failed upgrade has left half done. It
// leaves a file that is merely different.
func (c Cluster) Repair(ctx context.Context) error {
	if err := c.abandonEtcdMove(ctx); err != nil {
		return err
	}
	live, err := c.collect(kubeadmFiles...)
	if err != nil {
		return err
	}
	good, err := c.loadSet(goodSet)
	if err != nil {
		slog.Warn("nothing can be repaired", "cause", err)
	}
	needed := repairs(live, good)
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		c.Say("Repaired %s, which was missing or half written", name)
	}
	// kubeadm leaves copies there at each upgrade, and never removes them.
	return errors.Join(c.replace(ctx, needed), c.Etcd().Release(), os.RemoveAll(c.path(paths.Kubernetes+"/tmp")))
}

// repairs returns the files of good that must take the place of those in live.
func repairs(live, good fileSet) fileSet {
	needed := fileSet{}
	for name, data := range good {
		if bytes.Equal(live[name], data) {
			continue
		}
		if bytes.HasPrefix(data, live[name]) || checkFile(name, live[name]) != nil {
			needed[name] = data
		}
		// A renewal writes a new key and then its certificate.
		stem := strings.TrimSuffix(name, path.Ext(name))
		if crt, key := stem+".crt", stem+".key"; good[crt] != nil && good[key] != nil {
			if _, err := tls.X509KeyPair(live[crt], live[key]); err != nil {
				needed[crt], needed[key] = good[crt], good[key]
			}
		}
	}
	return needed
}

func checkFile(name string, data []byte) (err error) {
	switch path.Ext(name) {
	case ".crt":
		_, err = cert.ParseCertsPEM(data)
	case ".key":
		_, err = keyutil.ParsePrivateKeyPEM(data)
	case ".pub":
		_, err = keyutil.ParsePublicKeysPEM(data)
	case ".yaml":
		_, err = imageIn(data)
	case ".conf":
		err = checkKubeconfig(data)
	}
	return err
}

func checkKubeconfig(data []byte) error {
	config, err := clientcmd.Load(data)
	if err != nil {
		return err
	}
	current := config.Contexts[config.CurrentContext]
	if current == nil || config.Clusters[current.Cluster] == nil || config.AuthInfos[current.AuthInfo] == nil {
		return errors.New("it lacks a cluster or a user")
	}
	if user := config.AuthInfos[current.AuthInfo]; user.ClientKey == "" && user.Token == "" {
		_, err = tls.X509KeyPair(user.ClientCertificateData, user.ClientKeyData)
	}
	return err
}

// CheckEtcd keeps etcd from starting as a new cluster in place of a lost one.
// With wipe, the remains of a first start that no client has seen are removed.
func (c Cluster) CheckEtcd(wipe bool) error {
	r, err := journalAt(c.Root).Load()
	switch {
	case err != nil:
		return err
	case c.IsWorker():
		return nil
	case r.etcdHasData():
		return c.AdviseRestore(c.Etcd().CheckData())
	case wipe:
		return c.Etcd().Wipe()
	}
	return nil
}

// AdviseRestore adds to a fault of etcd's data what can be done about it.
func (c Cluster) AdviseRestore(fault error) error {
	if fault == nil {
		return nil
	}
	if len(c.KnownPeers()) > 0 { // Without a journal it can only be a lone node's advice.
		return fmt.Errorf("%w; the other control planes have the data, so install this node afresh, and it joins them again", fault)
	}
	backups := c.backups("*")
	if len(backups) == 0 {
		return fmt.Errorf("%w; no empty cluster is started in its place, and this node has no backup; bring one and run: ctl etcd restore FILE", fault)
	}
	newest := backups[len(backups)-1]
	return fmt.Errorf("%w; no empty cluster is started in its place; to go back to %s, run: ctl etcd restore %s",
		fault, modified(newest).UTC().Format("2006-01-02 15:04 MST"), newest)
}
