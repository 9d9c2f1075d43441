//go:build linux

// Package node is the agent: the one place that wires the other packages
// together. boot.go lists its steps, and the files beside it hold them.
package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/klog/v2"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/cri"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/netcfg"
	"monok8s.io/monok8s/status"
	"monok8s.io/monok8s/supervise"
	"monok8s.io/monok8s/upgrade"
)

// callTimeout bounds one call to the API server or the runtime, on a busy and slow machine.
const callTimeout = time.Minute

type node struct {
	console    io.Writer
	boot       boot.Record
	release    image.Manifest
	updater    upgrade.Updater
	supervisor *supervise.Supervisor
	kubeadmLog io.Writer
	sequence   *sequence
	// background is what steps leave running until the agent stops.
	background sync.WaitGroup

	// Steps set these for later steps. Reports may read them at any time.
	config  atomic.Pointer[config.Choice]
	network atomic.Pointer[netcfg.State]
	cluster atomic.Pointer[kubeadm.Cluster]

	// Steps set these for later steps only.
	runtime *cri.Client
	admin   *kube.Client
	own     *kube.Client // with the kubelet's credential
}

// Run brings the node up and keeps it so until ctx ends. It tells console of each step.
func Run(ctx context.Context, console io.Writer) error {
	updater, err := localUpdater()
	if err != nil {
		return err
	}
	log, err := supervise.OpenLog(paths.Logs, "agent")
	if err != nil {
		return err
	}
	slog.SetDefault(slog.New(slog.NewTextHandler(log, nil)))
	klog.SetSlogLogger(slog.Default())

	n := &node{console: console, boot: updater.Boot, release: updater.Boot.Manifest, updater: updater}
	if n.kubeadmLog, err = supervise.OpenLog(paths.Logs, "kubeadm"); err != nil {
		return err
	}
	if n.supervisor, err = supervise.New(paths.Logs, paths.Children); err != nil {
		return err
	}
	slog.Info("agent started", "version", n.release.Version, "slot", n.boot.Slot, "boot", updater.BootID)
	n.sequence = newSequence(n.plan(), n.say)
	n.keep(ctx, "status socket", func() error { return status.Serve(ctx, paths.StatusSocket, n.report) })
	if n.sequence.run(ctx) == nil {
		n.say("%s is Ready after %.1fs", n.name(), boot.Uptime().Seconds())
	}
	<-ctx.Done()
	n.stop()
	return nil
}

// stop leaves pods running unless the machine is going down, so that they don't
// notice a new agent.
func (n *node) stop() {
	if _, err := os.Stat(paths.ShuttingDown); err == nil && n.runtime != nil {
		n.say("Stopping pods")
		n.supervisor.Stop(kubeadm.KubeletName)
		ctx, cancel := context.WithTimeout(context.Background(), 75*time.Second)
		defer cancel()
		if err := n.runtime.StopPods(ctx); err != nil {
			n.say("Not every pod stopped: %s", err)
		}
	}
	n.supervisor.StopAll()
	n.background.Wait()
}

// keep runs work in the background until ctx ends, and again if it fails.
func (n *node) keep(ctx context.Context, name string, work func() error) {
	n.background.Go(func() {
		_ = stepBackoff.Do(ctx, func() error { // It fails only when ctx ends.
			err := work()
			if err != nil && ctx.Err() == nil {
				slog.Error("will start again", "what", name, "cause", err)
			}
			return err
		})
	})
}

// say tells the console and the log.
func (n *node) say(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	slog.Info(text)
	var out strings.Builder
	for line := range strings.SplitSeq(text, "\n") {
		fmt.Fprintf(&out, "[%6.1fs] %s\n", boot.Uptime().Seconds(), status.Printable(line))
	}
	fmt.Fprint(n.console, out.String())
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

func localUpdater() (upgrade.Updater, error) {
	record, err := boot.Read()
	if err != nil {
		return upgrade.Updater{}, err
	}
	if record == nil {
		return upgrade.Updater{}, errors.New("this machine is not a monok8s node: ctl is not its init")
	}
	id, err := boot.ID()
	return upgrade.Updater{Boot: *record, BootID: id, Root: "/"}, err
}
