//go:build linux

// Package node is the agent: the one place that wires the other packages
// together. boot.go lists its steps, and the files beside it hold them.
package node

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/cri"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/internal/uptime"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/etcd"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/remote"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/supervise"
	"monok8s.io/monok8s/upgrade"
)

// callTimeout bounds one call to the API server or the runtime, on a busy and slow machine.
const callTimeout = time.Minute

type node struct {
	Options
	// restart ends the agent, and its init starts another.
	restart    func(why string)
	boot       boot.Record
	release    image.Manifest
	seeded     []string // the release's container images
	runtime    cri.Runtime
	updater    upgrade.Updater
	supervisor *supervise.Supervisor
	kubeadmLog io.Writer
	sequence   *sequence
	// background is what steps leave running until the agent stops.
	background sync.WaitGroup
	// tasks are the part of that which a step replaces when it runs again.
	tasks tasks
	// controlPlane is held while its files, images or backups are changed.
	controlPlane sync.Mutex

	// Steps set these for later steps. Reports may read them at any time.
	config   atomic.Pointer[config.Choice]
	network  atomic.Pointer[netcfg.State]
	cluster  atomic.Pointer[kubeadm.Cluster]
	joins    atomic.Bool // and doesn't form its cluster
	members  atomic.Pointer[[]v1alpha1.EtcdMember]
	troubles troubles

	// Steps set these for later steps only.
	serving    bool         // the seed registry
	wiped      bool         // the runtime's store
	launched   cri.Settings // of the runtime
	services   []string     // the user's
	installID  string
	containers *cri.Client
	admin      *kube.Client // of the node's own API server; nil on a worker
	own        *kube.Client // with the kubelet's credential
	nodes      cache.SharedIndexInformer
}

// Options are the agent's.
type Options struct {
	// Console is told of each step.
	Console io.Writer
	// ConfigPaths, if any, are read in place of the machine's usual files.
	ConfigPaths []string
	// Plan says what a command from a workstation needs, or why it may not run.
	Plan func(args []string) (remote.Plan, error)
}

// Run brings the node up and keeps it so, until ctx ends or it must be started again.
func Run(ctx context.Context, options Options) error {
	n, err := newNode(ctx)
	if err != nil {
		return err
	}
	ctx, end := context.WithCancel(ctx)
	defer end()
	n.Options, n.restart = options, func(why string) {
		n.say("The agent starts again, as %s; pods keep running", why)
		end()
	}
	log, err := supervise.OpenLog(paths.Logs, "agent")
	if err != nil {
		return err
	}
	slog.SetDefault(slog.New(slog.NewTextHandler(log, nil)))
	klog.SetSlogLogger(slog.Default())

	if n.kubeadmLog, err = supervise.OpenLog(paths.Logs, "kubeadm"); err != nil {
		return err
	}
	if n.supervisor, err = supervise.New(paths.Logs, paths.Children); err != nil {
		return err
	}
	slog.Info("agent started", "version", n.release.Version, "slot", n.boot.Slot, "boot", n.updater.BootID)
	n.sequence = newSequence(n.plan(), n.say)
	n.keep(ctx, "status socket", func() error { return status.Serve(ctx, paths.StatusSocket, n.report) })
	n.background.Go(func() { n.followConfig(ctx) })
	booting, booted := context.WithCancel(ctx)
	n.background.Go(func() { n.escapeDamage(booting) })
	err = n.sequence.run(ctx)
	booted()
	if err == nil {
		n.say("%s is Ready after %.1fs", n.name(), uptime.Now().Seconds())
		n.secondTrial(ctx)
	}
	<-ctx.Done()
	n.stop()
	return nil
}

func newNode(ctx context.Context) (*node, error) {
	updater, err := localUpdater()
	if err != nil {
		return nil, err
	}
	n := &node{boot: updater.Boot, release: updater.Boot.Manifest, updater: updater}
	if n.seeded, err = seededRefs(); err != nil {
		return nil, err
	}
	if n.hosted() {
		if n.release, err = describeHost(ctx, n.seeded); err != nil {
			return nil, err
		}
		n.updater.Boot.Manifest = n.release
	}
	n.runtime, err = cri.Named(n.release.Runtime)
	return n, err
}

// stop leaves pods running unless the machine is going down, so that they don't
// notice a new agent.
func (n *node) stop() {
	n.sequence.repeats.Wait()
	if _, err := os.Stat(paths.ShuttingDown); err == nil && n.containers != nil {
		n.say("Stopping pods")
		n.supervisor.Stop(kubeadm.KubeletName)
		ctx, cancel := context.WithTimeout(context.Background(), 75*time.Second)
		defer cancel()
		if err := n.containers.StopPods(ctx); err != nil {
			n.say("Not every pod stopped: %s", err)
		}
	}
	n.supervisor.StopAll()
	n.tasks.wait()
	n.background.Wait()
	if err := n.runtime.Flush(); err != nil {
		slog.Error("syncing container images", "cause", err)
	}
}

// keep runs work in the background until ctx ends, and again if it fails.
func (n *node) keep(ctx context.Context, name string, work func() error) {
	n.background.Go(func() { persist(ctx, name, work) })
}

func persist(ctx context.Context, name string, work func() error) {
	_ = stepBackoff.Do(ctx, func() error { // It fails only when ctx ends.
		err := work()
		if err != nil && ctx.Err() == nil {
			slog.Error("will start again", "what", name, "cause", err)
		}
		return err
	})
}

// say tells the console and the log.
func (n *node) say(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	slog.Info(message)
	var out strings.Builder
	for line := range strings.SplitSeq(message, "\n") {
		fmt.Fprintf(&out, "[%6.1fs] %s\n", uptime.Now().Seconds(), text.Printable(line))
	}
	fmt.Fprint(n.Console, out.String())
}

// name returns the node's name, as far as it is known yet.
func (n *node) name() string {
	if cluster := n.cluster.Load(); cluster != nil {
		return cluster.Spec.NodeName
	}
	if choice := n.config.Load(); choice != nil && choice.Config.Spec.NodeName != "" {
		return choice.Config.Spec.NodeName
	}
	if network := n.network.Load(); network != nil {
		return network.Hostname
	}
	return ""
}

// localUpdater has an empty boot record under another init.
func localUpdater() (upgrade.Updater, error) {
	record, err := boot.Read()
	if err != nil {
		return upgrade.Updater{}, err
	}
	id, err := boot.ID("/")
	return upgrade.Updater{Boot: *cmp.Or(record, new(boot.Record)), BootID: id, Root: "/", ReadCluster: readCluster}, err
}

func readCluster() upgrade.ClusterState {
	cluster := kubeadm.Cluster{Root: "/"}
	return upgrade.ClusterState{
		ControlPlane: state.Root("/").ControlPlaneVersion(), HasOthers: cluster.Root.Journal().HasOthers(), EtcdSize: etcd.DataOf(cluster.Root).Size(),
	}
}
