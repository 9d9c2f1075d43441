package config

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/kubeadm/patch"
)

var (
	sysctlName = regexp.MustCompile(`^[a-z0-9_]+([./][\w-]+)+$`)
	moduleName = regexp.MustCompile(`^\w[\w-]*$`)
)

func checkLine(text string) error {
	if strings.Contains(text, "\n") {
		return errors.New("must be one line")
	}
	return checkText(text)
}

func checkSysctl(name, value string) error {
	if !sysctlName.MatchString(name) {
		return fmt.Errorf("%s is not a sysctl's name; write one like vm.max_map_count", quote(name))
	} else if value == "" {
		return fmt.Errorf("%s has no value", quote(name))
	} else if err := checkLine(value); err != nil {
		return fmt.Errorf("the value of %s %w", quote(name), err)
	}
	return nil
}

func checkModule(text string) error {
	if !moduleName.MatchString(text) {
		return fmt.Errorf("%s is not a module's name; write one like wireguard, with no .ko and no options", quote(text))
	}
	return nil
}

func isCleanPath(text string) bool { return socketPath.MatchString(text) && path.Clean(text) == text }

func checkDevice(text string) error {
	if !isCleanPath(text) || !strings.HasPrefix(text, "/dev/") {
		return fmt.Errorf("%s is not a device's path; write one like /dev/sda", quote(text))
	}
	return nil
}

// ownFolders are the folders that the node itself uses. Nothing may be mounted on, in or above one.
var ownFolders = strings.Fields(`/bin /boot /dev /lib /lib64 /proc /run /sbin /sys /tmp /usr/bin /usr/lib /usr/sbin
	/usr/share/monok8s /var/run /var/lock /var/lib/etcd /var/lib/kubelet /var/lib/containerd /var/lib/containers /opt/monok8s ` +
	strings.Join([]string{
		paths.DataMount, paths.CNIPlugins, paths.UserPlugins, paths.CNIConfig, paths.CNIState,
		paths.State, paths.Logs, paths.Kubernetes,
	}, " "))

func nested(a, b string) bool {
	return strings.HasPrefix(a+"/", b+"/") || strings.HasPrefix(b+"/", a+"/")
}

func checkMountPoint(text string) error {
	if !isCleanPath(text) {
		return fmt.Errorf("%s is not a folder's whole path; write one like /mnt/storage, with no slash at its end",
			quote(text))
	}
	if i := slices.IndexFunc(ownFolders, func(own string) bool { return nested(text, own) }); i >= 0 {
		return fmt.Errorf("%s conflicts with the node's own %s; choose another, such as /mnt/storage",
			quote(text), ownFolders[i])
	}
	return nil
}

func checkKubeletPatch(text string) error {
	_, err := patch.Parse(text, patch.Kubelet)
	return errors.Join(checkText(text), err)
}

func checkKubeadmPatch(text string) error {
	_, err := patch.Parse(text, "")
	return errors.Join(checkText(text), err)
}

func checkRuntimePatch(text string) error {
	_, err := toml.Decode(text, new(struct{}))
	if syntax, ok := errors.AsType[toml.ParseError](err); ok {
		// The parser's own message could quote a password.
		return fmt.Errorf("is not TOML, on its line %d", syntax.Position.Line)
	}
	return errors.Join(checkText(text), err)
}

func (l *loader) checkMachine() {
	spec := l.config.Spec
	var points []string
	add := func(field, point string) {
		if i := slices.IndexFunc(points, func(other string) bool { return nested(point, other) }); i >= 0 {
			l.problems.add(l.origins[field],
				fmt.Errorf("%q and %q are the same folder, or one is in the other; keep one", points[i], point))
		}
		points = append(points, point)
	}
	for _, disk := range spec.Disks {
		add(pathDisks, disk.MountPoint)
	}
	for _, point := range spec.WritablePaths {
		add(pathWritable, point)
	}
	if !spec.SharedKernel {
		return
	}
	if len(spec.KernelModules) > 0 {
		l.problems.add(l.origins[pathModules], errors.New("with sharedKernel, the modules are the host's to load"))
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Sysctls)) {
		if !strings.HasPrefix(strings.Replace(name, "/", ".", 1), "net.") {
			l.problems.add(l.origins[pathSysctls],
				fmt.Errorf("with sharedKernel, %s is the host's to set; only those of net are the node's own", quote(name)))
		}
	}
}
