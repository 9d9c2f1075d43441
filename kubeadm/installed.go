package kubeadm

import (
	"context"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/kubeadm/state"
)

// Installed describes the Kubernetes that another distribution has installed under root. A seeded image replaces
// kubeadm's default image of the same name, whose tag may differ.
func Installed(ctx context.Context, tools Tools, root state.Root, seeded []string) (manifest.Kubernetes, error) {
	for _, program := range []string{kubeadmProgram, kubeletProgram} {
		if _, err := os.Stat(root.Path(program)); err != nil {
			return manifest.Kubernetes{}, fmt.Errorf("there is no %s; install it, or link it there", program)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	kubeadm := func(args ...string) ([]byte, error) {
		return tools.Run(ctx, command.Command{Name: root.Path(kubeadmProgram), Args: args})
	}
	out, err := kubeadm("version", "-o", "short")
	if err != nil {
		return manifest.Kubernetes{}, err
	}
	var k manifest.Kubernetes
	if k.Version, err = version.Parse(strings.TrimSpace(string(out))); err != nil {
		return k, fmt.Errorf("the version of %s: %w", kubeadmProgram, err)
	}
	// Without a version, kubeadm would ask the internet for the latest.
	if out, err = kubeadm("config", "images", "list", "--kubernetes-version", k.Version.String()); err != nil {
		return k, err
	}
	k.Images, err = chooseImages(strings.Fields(string(out)), seeded)
	return k, err
}

func chooseImages(defaults, seeded []string) (images manifest.Images, err error) {
	refs := map[string]string{}
	for _, ref := range defaults {
		name := untagged(ref)
		refs[path.Base(name)] = ref
		for _, other := range seeded {
			// kubeadm doesn't let the tag of a kube- image differ from the Kubernetes version.
			if untagged(other) == name && !strings.HasPrefix(path.Base(name), "kube-") {
				refs[path.Base(name)] = other
			}
		}
	}
	take := func(name string) string {
		if refs[name] == "" {
			err = fmt.Errorf("%s names no image for %s", kubeadmProgram, name)
		}
		return refs[name]
	}
	images = manifest.Images{
		APIServer: take("kube-apiserver"), ControllerManager: take("kube-controller-manager"),
		Scheduler: take("kube-scheduler"), Proxy: take("kube-proxy"),
		Etcd: take("etcd"), CoreDNS: take("coredns"), Pause: take("pause"),
	}
	return images, err
}

func untagged(ref string) string { return strings.TrimSuffix(ref, ":"+state.ImageTag(ref)) }
