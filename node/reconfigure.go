//go:build linux

package node

import (
	"context"
	"errors"
	"log/slog"
	"path"
	"slices"
	"strings"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/uptime"
	"monok8s.io/monok8s/kubeadm/state"
)

// atOnce are the config's fields that take effect with no step, or that nothing reads after the cluster is formed.
const atOnce = "name consoleShell nodeLabels nodeAnnotations nodeTaints extraCAs httpProxy noProxy kubernetesVersion"

// ofKubernetes are those that follow no step in a release without it.
const ofKubernetes = "runtimePatch registryMirrors kubeletPatch trustedReleaseKeys enableControlAgent"

// effects returns the steps that run again for changed fields, and the fields that take a new agent.
func effects(steps []*step, changed []string) (again, restart []string) {
	for _, field := range changed {
		name := strings.TrimPrefix(path.Ext(field), ".")
		followed := slices.Contains(strings.Fields(atOnce+" "+ofKubernetes), name)
		for _, s := range steps {
			if slices.Contains(strings.Fields(s.follows), name) {
				followed, again = true, append(again, s.name)
			}
		}
		if !followed {
			restart = append(restart, field)
		}
	}
	return again, restart
}

// followConfig puts in force what `ctl config` has stored, and undoes a try whose time is up.
func (n *node) followConfig(ctx context.Context) {
	for last := ""; retry.Sleep(ctx, time.Second) == nil; {
		running, now := n.config.Load(), configStore.Stamp(uptime.Now())
		if now == last {
			continue
		}
		first, next := last == "", storedConfig()
		if running == nil {
			if next != nil {
				n.sequence.again("LoadConfig")
			}
			continue
		}
		last = now
		// Applying the running config again ends the complaint about the files.
		changed := config.Differences(running.Config, next)
		if next == nil || len(changed) == 0 && (first || running.Refused == nil) {
			continue
		}
		n.say("The config has changed: %s", strings.Join(changed, ", "))
		if again, restart := effects(n.sequence.steps, changed); restart != nil {
			n.restart(restart[0] + " needs that")
		} else {
			n.reconfigure(next)
			n.sequence.again(again...)
		}
	}
}

func (n *node) reconfigure(next *v1alpha1.MonoKSConfig) {
	err := n.takeConfig(config.Choice{Config: next})
	if old := n.cluster.Load(); old != nil {
		formed, readErr := state.Root("/").Journal().Identity()
		spec := completeSpec(next.Spec, formed, *n.network.Load(), n.runtime.Endpoint)
		if err = errors.Join(err, readErr); readErr == nil {
			spec.APIServerAdvertiseAddress = old.Spec.APIServerAdvertiseAddress // That is settleIdentity's to change.
			n.cluster.CompareAndSwap(old, n.newCluster(spec))
		}
	}
	if err != nil {
		slog.Error("taking the new config", "cause", err)
	}
}
