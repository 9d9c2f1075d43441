//go:build linux

package node

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"monok8s.io/monok8s/cri"
	"monok8s.io/monok8s/cri/seed"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/supervise"
)

func (n *node) startRuntime(ctx context.Context) error {
	if n.containers == nil {
		if err := n.launchRuntime(ctx); err != nil {
			return err
		}
		n.keep(ctx, "syncing container images", func() (err error) {
			for err == nil && retry.Sleep(ctx, cri.FlushEvery) == nil {
				err = n.runtime.Flush()
			}
			return err
		})
	}
	if !reflect.DeepEqual(n.launched, n.runtimeSettings()) {
		n.stopRuntime()
		if err := n.launchRuntime(ctx); err != nil {
			return err
		}
	}
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := n.containers.Ready(limited)
	if err != nil && n.storeIsSuspect() {
		n.wiped = true
		n.say("      %s keeps stopping, so its store is wiped; the images will be pulled again", n.runtime.Name)
		n.stopRuntime()
		err = errors.Join(err, n.runtime.Wipe(), n.launchRuntime(ctx))
	}
	return err
}

// stopRuntime forgets the settings, so that a launch that fails is tried again.
func (n *node) stopRuntime() {
	n.supervisor.Stop(n.runtime.Name)
	n.launched = cri.Settings{}
}

// storeIsSuspect is never so on trial: it is then more likely the release that
// is broken, and its fallback may need images that can't be had again.
// Under another init the store may be the system's too, and with a patch that is the likelier cause.
func (n *node) storeIsSuspect() bool {
	crashing := func(s supervise.State) bool { return s.Name == n.runtime.Name && s.Restarts >= 2 }
	return !n.wiped && !n.hosted() && n.launched.Patch == "" && noPodsYet() && slices.ContainsFunc(n.supervisor.States(), crashing) && !n.updater.Trial()
}

func (n *node) launchRuntime(ctx context.Context) error {
	cluster := n.cluster.Load()
	endpoint := cluster.Spec.ContainerRuntimeEndpoint
	if n.hosted() {
		if err := checkUnserved(ctx, n.runtime.Name, endpoint); err != nil {
			return err
		}
	}
	cost, err := n.runtime.Recover()
	if err != nil {
		return err
	}
	if cost != "" {
		n.say("      %s", cost)
	}
	// Earlier releases' images may be named for other registries. There may be none.
	kept, _ := seed.Layout(paths.Images).Refs()
	settings := n.runtimeSettings()
	seeded := settings
	seeded.Seeded = append(kept, n.seeded...)
	service, err := n.runtime.Configure(seeded)
	if err != nil {
		return err
	}
	if err := n.supervisor.Start(service); err != nil {
		return err
	}
	if n.launched = settings; n.containers == nil {
		n.containers, err = cri.NewClient(endpoint, cluster.Spec.NodeName)
	}
	return err
}

// runtimeSettings are those that come from the config.
func (n *node) runtimeSettings() cri.Settings {
	spec := n.clusterSpec()
	return cri.Settings{
		Endpoint: spec.ContainerRuntimeEndpoint, PauseImage: n.release.Kubernetes.Images.Pause, NoCgroups: spec.SharedKernel,
		Mirrors: spec.RegistryMirrors, Outbound: outboundSettings(spec), Patch: spec.RuntimePatch,
	}
}
