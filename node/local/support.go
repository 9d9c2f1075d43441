//go:build linux

package local

import (
	"context"
	"errors"
	"io"
	"os"

	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/status/support"
)

// supportCommand is a command whose output goes in a bundle, and the file that takes it.
type supportCommand struct {
	file, program string
	args          []string
}

func supportCommands(ctl string) []supportCommand {
	return []supportCommand{
		{"doctor.txt", ctl, []string{"doctor"}},
		{"status.txt", ctl, []string{"status"}},
		{"status.json", ctl, []string{"status", "-o", "json"}},
		{"net.txt", ctl, []string{"net"}},
		{"bootenv.txt", ctl, []string{"bootenv", "show"}},
		{"version.txt", ctl, []string{"version"}},
		{"iptables.txt", "iptables-save", nil},
		{"ip6tables.txt", "ip6tables-save", nil},
	}
}

// supportFiles leave out the logs of the user's own pods.
var supportFiles = []string{
	paths.Logs + "/*.log*", paths.PreviousLogs + "/*.log*", paths.FailedLogs + "/*.log*", paths.BootRecord,
	podLogs("etcd"), podLogs("kube-apiserver"), podLogs("kube-controller-manager"), podLogs("kube-scheduler"),
	podLogs("kube-proxy"), podLogs("coredns"),
	"/proc/cmdline", "/proc/version", "/proc/meminfo", "/proc/loadavg", "/proc/partitions", "/proc/modules",
	"/proc/mounts",
}

func podLogs(name string) string {
	return "/var/log/pods/kube-system_" + name + "-*/" + name + "/*.log"
}

// Support writes a bundle for a bug report. In place of a part that can't be had, the bundle says why.
func (n Node) Support(ctx context.Context, w io.Writer) error {
	info, err := n.running()
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	inForce, configErr := info.ReadConfig()
	saved, _ := info.ConfigStore().Current() // It differs only while a config is being tried.
	secrets := append(config.Secrets(inForce), config.Secrets(saved)...)
	if report, _ := n.Status(ctx); report.Adoption != nil { // The bundle has the error.
		secrets = append(secrets, report.Adoption.Code)
	}
	bundle := support.New(w, secrets)
	shown := config.Masked(inForce)
	if shown != nil {
		for i, service := range shown.Spec.Services {
			shown.Spec.Services[i].Command = service.Command[:1] // An argument may be a password.
		}
	}
	text, _ := yaml.Marshal(shown) // This type always encodes.
	bundle.Add("config.yaml", text, configErr)
	for _, c := range supportCommands(self) {
		limited, cancel := context.WithTimeout(ctx, 2*host.CallTimeout)
		text, err := n.Tools.Run(limited, command.Command{Name: c.program, Args: c.args})
		cancel()
		bundle.Add(c.file, text, err)
	}
	for _, pattern := range supportFiles {
		bundle.AddFiles(info.Path(pattern))
	}
	return errors.Join(ctx.Err(), bundle.Close())
}
