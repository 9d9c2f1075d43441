//go:build linux

package local

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/addons"
	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/etcd"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/netcfg/clock"
	"monok8s.io/monok8s/node/controlplane"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/kubeapi"
	"monok8s.io/monok8s/node/machine"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/status/doctor"
	"monok8s.io/monok8s/status/hardware"
	"monok8s.io/monok8s/supervise"
)

const probeTimeout = 10 * time.Second

// Examine gathers the facts that the doctor judges. It asks all servers at the same time, and changes nothing.
func (n Node) Examine(ctx context.Context) (f doctor.Facts, err error) {
	if f.Report, err = n.Status(ctx); err != nil {
		return f, err
	}
	info, _ := n.info() // Status has reported a damaged boot record.
	f.Built, f.LastWords = clock.Floor("", info.Release.BuildTime), map[string]string{}
	for _, cert := range pki.Certificates(info.State()) {
		f.Certificates = append(f.Certificates, doctor.Certificate{
			Name: cert.Name(), NotBefore: cert.NotBefore, NotAfter: cert.NotAfter, IsCA: cert.IsCA,
		})
	}
	for _, s := range f.Report.Services {
		if s.Failing() {
			f.LastWords[s.Name] = supervise.LastWords(ctx, info.Path(paths.Logs), s.Name)
		}
	}
	var probes sync.WaitGroup
	probes.Go(func() { f.Disk = examineDisk(ctx, info) })
	probes.Go(func() { f.Devices = hardware.DevicesOf(info.Root) })
	examineNetwork(ctx, &f, &probes)
	if m, err := n.member(ctx); err == nil && m.PodsMayRun() { // Until then the boot steps say it all.
		n.examineCluster(ctx, m, &f, &probes)
	}
	probes.Wait()
	f.Now = time.Now()
	return f, ctx.Err()
}

func examineDisk(ctx context.Context, info host.Info) doctor.Disk {
	if info.Boot.DataError != "" {
		return doctor.Disk{Unusable: "is not mounted: " + info.Boot.DataError}
	}
	space, err := hardware.SpaceOf(info.Path(paths.State))
	if err != nil {
		return doctor.Disk{Unusable: "can't be read: " + err.Error()}
	}
	disk := doctor.Disk{Space: space}
	if space.Short() {
		disk.Largest = machine.LargestFolders(ctx, info, space)
	}
	return disk
}

func examineNetwork(ctx context.Context, f *doctor.Facts, probes *sync.WaitGroup) {
	network, link := f.Report.Network, linkOf(f.Report.Network)
	if link.Address.IsValid() {
		probes.Go(func() { f.GatewayAnswers = netcfg.GatewayAnswers(ctx, link) })
		probes.Go(func() { f.LargestPacket, _ = netcfg.LargestPacket(ctx, link) }) // The agent reports an error.
		probes.Go(func() {
			rival, _ := netcfg.Rival(ctx, link) // An earlier check reports a link that can't ask.
			f.Rival = rival.String()
		})
	}
	f.Nameservers = make([]doctor.Probe, len(network.Nameservers))
	for i, server := range network.Nameservers {
		address, _ := netip.ParseAddr(server) // The agent has printed it from an address.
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

func (n Node) examineCluster(ctx context.Context, m member, f *doctor.Facts, probes *sync.WaitGroup) {
	cluster := m.cluster
	probe := func(into **doctor.Probe, name string, ask func(context.Context) error) {
		probes.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, cluster.Timeout(probeTimeout))
			defer cancel()
			*into = &doctor.Probe{Name: name, Err: ask(ctx)}
		})
	}
	probe(&f.Runtime, m.Runtime.Name, func(ctx context.Context) error {
		client, err := n.ConnectRuntime(cluster.Spec.ContainerRuntimeEndpoint, cluster.Spec.NodeName)
		if err != nil {
			return err
		}
		return client.Ready(ctx)
	})
	if cluster.IsWorker() {
		probe(&f.API, cluster.Spec.APIServerEndpoint, func(ctx context.Context) error {
			client, err := cluster.API().Kubelet()
			if err == nil {
				_, err = client.Nodes().Get(ctx, cluster.Spec.NodeName, metav1.GetOptions{})
			}
			return err
		})
		return
	}
	probe(&f.API, "the node's own", func(ctx context.Context) error {
		admin, err := cluster.API().Admin()
		if err != nil {
			return err
		}
		return kubeapi.ServerReady(ctx, admin)
	})
	probe(&f.Etcd, "etcd", func(ctx context.Context) error {
		_, err := cluster.Etcd().Healthy(ctx)
		return err
	})
	f.SecretsEncrypted = cluster.Root.APIServerFlag(state.EncryptionFlag) != ""
	if files, err := m.ConfigFiles(); err == nil && !m.Hosted() { // The check of the config reports an error.
		f.KeysOnBootPartition = config.ClusterKeysIn(files) != ""
	}
	probes.Go(func() { f.Members = examineMembers(ctx, cluster) })
	probes.Go(func() { f.Previews = previewAddons(ctx, cluster, f.Report.Addons) })
}

func previewAddons(ctx context.Context, cluster kubeadm.Cluster, all []status.Addon) (previews []string) {
	ctx, cancel := context.WithTimeout(ctx, cluster.Timeout(probeTimeout))
	defer cancel()
	admin, err := cluster.API().Admin()
	for i := 0; i < len(all) && err == nil; i++ { // The check of the API reports an error.
		var preview string
		if preview, err = addons.Preview(ctx, admin, all[i]); err == nil {
			previews = append(previews, preview)
		}
	}
	return previews
}

// examineMembers counts a member as healthy if it can be reached, once the quorum is lost. Every member then says that
// it is unhealthy, and one that has started since doesn't answer at all.
func examineMembers(ctx context.Context, cluster kubeadm.Cluster) []v1alpha1.EtcdMember {
	peers, err := cluster.Etcd().Members(ctx)
	if err != nil {
		for _, address := range append(cluster.Root.Journal().Peers(), cluster.Spec.APIServerAdvertiseAddress) {
			peers = append(peers, etcd.Peer{Name: address, Address: address})
		}
	}
	if !slices.ContainsFunc(peers, func(p etcd.Peer) bool { return p.Healthy }) {
		var asking sync.WaitGroup
		for i := range peers {
			asking.Go(func() {
				peers[i].Healthy = etcd.FirstListening(ctx, cluster.Tools.Etcd, []string{peers[i].Address}) != ""
			})
		}
		asking.Wait()
	}
	return controlplane.MembersOf(peers)
}
