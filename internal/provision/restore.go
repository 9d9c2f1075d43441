package provision

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/backup/destination"
	"monok8s.io/monok8s/backup/order"
	"monok8s.io/monok8s/backup/repository"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/formats"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/kubeadm/backup"
)

// Restore is what an install brings back.
type Restore struct {
	// From is a file of `ctl etcd snapshot`, or with a Key a destination.
	From destination.Settings
	// Key is the text of the owner's key file. Backup is as repository.Choose takes it.
	Key, Backup string
	// VolumesOnly leaves etcd out, for a node whose cluster is still running.
	VolumesOnly bool
	// Address and Gateway, if set, replace those of the config.
	Address netip.Prefix
	Gateway string
	// Say tells the user what was chosen.
	Say func(format string, args ...any)
}

// AddTo makes an install restore the backup. The node gets the backup's config, unless opts has one. The result must be
// closed after the install.
func (r Restore) AddTo(ctx context.Context, opts *disk.InstallOptions) (io.Closer, error) {
	if r.Key == "" {
		file, err := os.Open(r.From.Place)
		if err != nil {
			return nil, err
		}
		b, err := backup.Read(file.Name(), io.Discard)
		if err == nil {
			err = r.add(opts, file, &b, b.Config, b.Format)
		}
		return file, err
	}
	file, err := scratchFile()
	if err != nil {
		return nil, err
	}
	return file, r.addFromDestination(ctx, opts, file)
}

func (r Restore) addFromDestination(ctx context.Context, opts *disk.InstallOptions, file *os.File) error {
	from, summary, err := OpenBackup(ctx, r.From, r.Backup, r.Key)
	if err != nil {
		return err
	}
	r.Say("Restoring %s, of %s", text.Printable(string(summary.ID)), summary.Created.Format(time.RFC3339))
	for _, source := range from.Sources {
		if source.Error != "" {
			r.Say("warning: it lacks %s: %s", source, text.Printable(source.Error))
		}
	}
	o := order.Order{Destination: r.From, Backup: summary.ID, Key: r.Key}
	if r.From.IsFolder() { // The node has the folder's disk at another path than this machine.
		o.Destination = config.DestinationOf(from.Config.Spec.Backup)
	}
	if _, err := file.Write(o.Frame()); err != nil {
		return err
	}
	source, hasCluster := from.Find(repository.Cluster, string(repository.Cluster))
	if !hasCluster || r.VolumesOnly {
		r.Say("Only its volumes are restored; the node joins its cluster as its config says")
		return r.add(opts, file, nil, from.Config, formats.Backup)
	}
	b, err := ReadCluster(ctx, from, source, file)
	if err != nil {
		return err
	}
	return r.add(opts, file, &b, b.Config, formats.Backup)
}

// add needs no cluster. format is the least that the release must declare.
func (r Restore) add(
	opts *disk.InstallOptions, file *os.File, cluster *backup.Backup, saved *v1alpha1.MonoKSConfig, format int,
) error {
	if opts.Config == nil {
		moved := r.move(saved, cluster)
		data, err := yaml.Marshal(moved)
		if err != nil {
			return err
		}
		opts.Config = []disk.File{{Name: ConfigFile, Data: data}}
	}
	var files []config.File
	for _, f := range opts.Config {
		files = append(files, config.File(f))
	}
	given, err := config.Load(files...)
	if err == nil && cluster != nil {
		// The node moves its cluster to its new address.
		identity := cluster.Identity.OnAnotherBox(given.Spec.APIServerEndpoint)
		static, _, _ := strings.Cut(given.Spec.Network.ManagementCIDR, "/")
		if given.Spec.APIServerAdvertiseAddress == "" {
			identity.Address = cmp.Or(static, identity.Address)
		}
		err = identity.Admit(given.Spec, saved.Spec.KubeadmPatch)
	}
	if err != nil {
		return fmt.Errorf("the config doesn't match the backup's cluster:\n%w", err)
	}
	size, err := file.Seek(0, io.SeekEnd)
	opts.Backup = io.NewSectionReader(file, 0, size)
	opts.CheckRelease = func(m manifest.Manifest) error {
		switch {
		case m.Kubernetes == nil || m.Formats.Backup < format:
			return fmt.Errorf("%s can't restore a backup; "+
				"use a release with Kubernetes, built as late as the backed-up node's", m.Version)
		case cluster == nil:
			return nil
		}
		return cluster.Fits(*m.Kubernetes)
	}
	return err
}

// move returns the config for a replacement box, which has other ports too.
func (r Restore) move(saved *v1alpha1.MonoKSConfig, cluster *backup.Backup) *v1alpha1.MonoKSConfig {
	moved := saved.DeepCopy()
	spec := &moved.Spec
	const advice = "give --config to change that"
	if !r.Address.IsValid() {
		if mac := spec.Network.ManagementMAC; mac != "" {
			r.Say("warning: the config names the port %s, which another box lacks; %s", mac, advice)
		}
		return moved
	}
	if spec.Network.ManagementCIDR == "" && (len(spec.Network.DNSNameservers) == 0 || r.Gateway == "") {
		r.Say("warning: the old box had DHCP, and this one gets no nameserver or gateway from there; %s", advice)
	}
	old, _, _ := strings.Cut(spec.Network.ManagementCIDR, "/")
	if cluster != nil {
		old = cluster.Identity.Address
	}
	address := r.Address.Addr().String()
	spec.Network.ManagementCIDR, spec.Network.ManagementMAC = r.Address.String(), ""
	spec.Network.ManagementGateway = cmp.Or(r.Gateway, spec.Network.ManagementGateway)
	if spec.APIServerAdvertiseAddress == old {
		spec.APIServerAdvertiseAddress = ""
	}
	if port, isOwn := strings.CutPrefix(spec.APIServerEndpoint, old); isOwn && old != "" && (port == "" || port[0] == ':') {
		spec.APIServerEndpoint = address + port
	}
	if i := slices.Index(spec.ControlPlaneAddresses, old); i >= 0 {
		spec.ControlPlaneAddresses[i] = address
	}
	return moved
}
