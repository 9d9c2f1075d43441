//go:build linux

package node

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/cri"
	"monok8s.io/monok8s/doctor"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/etcd"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/netcfg/clock"
	"monok8s.io/monok8s/supervise"
)

const probeTimeout = 10 * time.Second

// Examine finds out all that the doctor goes by. It asks each server at once, and changes nothing.
func Examine(ctx context.Context) (f doctor.Facts, err error) {
	if f.Report, err = Status(ctx); err != nil {
		return f, err
	}
	record, _ := boot.Read() // Status has reported a damaged one.
	record = cmp.Or(record, new(boot.Record))
	f.Built, f.LastWords = clock.Floor("", record.Manifest.BuildTime), map[string]string{}
	for _, cert := range pki.Certificates("/") {
		f.Certificates = append(f.Certificates, doctor.Certificate{Name: cert.Name(), NotBefore: cert.NotBefore, NotAfter: cert.NotAfter, IsCA: cert.IsCA})
	}
	for _, s := range f.Report.Services {
		if s.Failing() {
			f.LastWords[s.Name] = supervise.LastWords(ctx, paths.Logs, s.Name)
		}
	}
	var probes sync.WaitGroup
	probes.Go(func() { f.Disk = examineDisk(ctx, record.DataError) })
	examineNetwork(ctx, &f, &probes)
	if n, err := formedNode(ctx); err == nil && !noPodsYet() { // Until then the boot's steps say it all.
		n.examineCluster(ctx, &f, &probes)
	}
	probes.Wait()
	f.Now = time.Now()
	return f, ctx.Err()
}

func examineNetwork(ctx context.Context, f *doctor.Facts, probes *sync.WaitGroup) {
	network, state := f.Report.Network, reportedNetwork(f.Report.Network)
	if state.Address.IsValid() {
		probes.Go(func() { f.GatewayAnswers = netcfg.GatewayAnswers(ctx, state) })
		probes.Go(func() {
			rival, _ := netcfg.Rival(ctx, state) // A link that can't ask has a fault that comes first.
			f.Rival = rival.String()
		})
	}
	f.Nameservers = make([]doctor.Probe, len(network.Nameservers))
	for i, server := range network.Nameservers {
		address, _ := netip.ParseAddr(server) // The agent has printed it.
		probes.Go(func() {
			f.Nameservers[i] = doctor.Probe{Name: server, Err: netcfg.AskNameserver(ctx, netip.AddrPortFrom(address, 53))}
		})
	}
	if len(network.TimeServers) > 0 {
		probes.Go(func() {
			reading, err := clock.Ask(ctx, network.TimeServers, f.Built)
			f.NTP, f.Offset = &doctor.Probe{Name: reading.Server, Err: err}, reading.Offset
		})
	}
}

func (n *node) examineCluster(ctx context.Context, f *doctor.Facts, probes *sync.WaitGroup) {
	cluster := n.cluster.Load()
	probe := func(into **doctor.Probe, name string, ask func(context.Context) error) {
		probes.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, n.patience(probeTimeout))
			defer cancel()
			*into = &doctor.Probe{Name: name, Err: ask(ctx)}
		})
	}
	probe(&f.Runtime, n.runtime.Name, func(ctx context.Context) error {
		client, err := cri.NewClient(cluster.Spec.ContainerRuntimeEndpoint, cluster.Spec.NodeName)
		if err != nil {
			return err
		}
		return client.Ready(ctx)
	})
	if n.isWorker() {
		probe(&f.API, cluster.Spec.APIServerEndpoint, func(ctx context.Context) error {
			client, err := kube.FromKubeconfig(state.KubeletKubeconfig)
			if err == nil {
				_, err = client.Nodes().Get(ctx, cluster.Spec.NodeName, metav1.GetOptions{})
			}
			return err
		})
		return
	}
	probe(&f.API, "the node's own", func(ctx context.Context) (err error) {
		if n.admin, err = cluster.API().Admin(); err != nil {
			return err
		}
		return n.apiServerReady(ctx)
	})
	probe(&f.Etcd, "etcd", func(ctx context.Context) error {
		_, err := cluster.Etcd().Healthy(ctx)
		return err
	})
	probes.Go(func() { f.Members = examineMembers(ctx, cluster) })
}

// examineMembers goes by who can be reached, if the quorum is lost: every member is then unwell,
// and one that has started since doesn't even answer.
func examineMembers(ctx context.Context, cluster *kubeadm.Cluster) []v1alpha1.EtcdMember {
	peers, err := cluster.Etcd().Members(ctx)
	if err != nil {
		for _, address := range append(cluster.Root.Journal().Peers(), cluster.Spec.APIServerAdvertiseAddress) {
			peers = append(peers, etcd.Peer{Name: address, Address: address})
		}
	}
	if !slices.ContainsFunc(peers, func(p etcd.Peer) bool { return p.Healthy }) {
		var asking sync.WaitGroup
		for i := range peers {
			asking.Go(func() { peers[i].Healthy = etcd.FirstListening(ctx, etcd.Network{}, []string{peers[i].Address}) != "" })
		}
		asking.Wait()
	}
	return membersOf(peers)
}

func examineDisk(ctx context.Context, dataError string) (d doctor.Disk) {
	var stat unix.Statfs_t
	switch err := unix.Statfs(paths.State, &stat); {
	case dataError != "":
		return doctor.Disk{Unusable: "is not mounted: " + dataError}
	case err != nil:
		return doctor.Disk{Unusable: "can't be read: " + err.Error()}
	case stat.Flags&unix.ST_RDONLY != 0:
		return doctor.Disk{Unusable: "has become read-only after an error; see `ctl logs kernel`"}
	}
	d = doctor.Disk{Size: int64(stat.Blocks) * stat.Bsize, Free: int64(stat.Bavail) * stat.Bsize, NoInodes: stat.Files > 0 && stat.Ffree == 0}
	if d.Short() {
		ctx, cancel := context.WithTimeout(ctx, 2*probeTimeout)
		defer cancel()
		root := paths.DataMount
		if _, err := os.Stat(paths.BootRecord); err != nil {
			root = "/var"
		}
		d.Largest = largest(ctx, root)
	}
	return d
}

// largest names the three that take the most, of what is three levels below root, as far as it gets before ctx ends.
func largest(ctx context.Context, root string) string {
	sizes := map[string]int64{}
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error { // What can't be read is left out.
		if err != nil {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			parts := strings.SplitN(strings.TrimPrefix(path, paths.DataMount), "/", 5)
			sizes[strings.Join(parts[:min(len(parts), 4)], "/")] += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return ctx.Err()
	})
	names := slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Compare(sizes[b], sizes[a]) })
	names = names[:min(len(names), 3)]
	for i, name := range names {
		names[i] = fmt.Sprintf("%s (%s)", name, text.Bytes(sizes[name]))
	}
	return strings.Join(names, ", ")
}
