//go:build linux

package node

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/support"
)

// supportCommands are by the file that takes their output. ctl is this program.
var supportCommands = [][2]string{
	{"doctor.txt", "ctl doctor"}, {"status.txt", "ctl status"}, {"status.json", "ctl status -o json"}, {"net.txt", "ctl net"},
	{"bootenv.txt", "ctl bootenv show"}, {"version.txt", "ctl version"}, {"iptables.txt", "iptables-save"}, {"ip6tables.txt", "ip6tables-save"},
}

// supportFiles leave out the logs of the user's own pods.
var supportFiles = []string{
	paths.Logs + "/*.log*", paths.PreviousLogs + "/*.log*", paths.FailedLogs + "/*.log*", paths.BootRecord,
	podLogs("etcd"), podLogs("kube-apiserver"), podLogs("kube-controller-manager"), podLogs("kube-scheduler"), podLogs("kube-proxy"), podLogs("coredns"),
	"/proc/cmdline", "/proc/version", "/proc/meminfo", "/proc/loadavg", "/proc/partitions", "/proc/modules", "/proc/mounts",
}

func podLogs(name string) string {
	return "/var/log/pods/kube-system_" + name + "-*/" + name + "/*.log"
}

// Support writes a bundle. A part that can't be had says why, in its place.
func Support(ctx context.Context, w io.Writer) error {
	updater, err := runningNode()
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	inForce, configErr := configInForce(updater.Boot)
	saved, _ := configStore.Current() // It differs only during a try.
	bundle := support.New(w, append(config.Secrets(inForce), config.Secrets(saved)...))
	shown := config.Masked(inForce)
	if shown != nil {
		for i, service := range shown.Spec.Services {
			shown.Spec.Services[i].Command = service.Command[:1] // An argument may be a password.
		}
	}
	text, _ := yaml.Marshal(shown) // This type always encodes.
	bundle.Add("config.yaml", text, configErr)
	for _, c := range supportCommands {
		words := strings.Fields(c[1])
		if words[0] == "ctl" {
			words[0] = self
		}
		limited, cancel := context.WithTimeout(ctx, 2*callTimeout)
		text, err := command.Run(limited, words[0], words[1:]...)
		cancel()
		bundle.Add(c[0], text, err)
	}
	bundle.AddFiles(supportFiles...)
	return errors.Join(ctx.Err(), bundle.Close())
}
