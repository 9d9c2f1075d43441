package kubeadm

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/internal/version"
)

const (
	etcdPod      = "etcd"
	apiServerPod = "kube-apiserver"
)

// StaticPods are the control plane. Each has one container, of the same name.
var StaticPods = []string{etcdPod, apiServerPod, "kube-controller-manager", "kube-scheduler"}

// revertible are the manifests of all but etcd, which only goes forward.
var revertible = []string{manifestOf(StaticPods[1]), manifestOf(StaticPods[2]), manifestOf(StaticPods[3])}

func manifestOf(pod string) string { return manifestDir + "/" + pod + ".yaml" }

func imageIn(manifest []byte) (string, error) {
	var pod struct {
		Spec struct{ Containers []struct{ Image string } }
	}
	if err := yaml.Unmarshal(manifest, &pod); err != nil {
		return "", err
	}
	if len(pod.Spec.Containers) == 0 || pod.Spec.Containers[0].Image == "" {
		return "", errors.New("it names no image")
	}
	return pod.Spec.Containers[0].Image, nil
}

// imageOf goes by the good copy while a pod's manifest is out of its place.
func (c Cluster) imageOf(pod string) (string, error) {
	live, _ := os.ReadFile(c.path(manifestOf(pod))) // imageIn refuses an empty one.
	image, err := imageIn(live)
	if err != nil {
		good, _ := c.loadSet(goodSet) // As above.
		image, err = imageIn(good[manifestOf(pod)])
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", manifestOf(pod), err)
	}
	return image, nil
}

// versionIn returns the version in an image's tag. etcd's has no "v", and ends in a build's number.
func versionIn(image string) (version.Version, error) {
	tag, _, _ := strings.Cut(tagOf(image), "-")
	return version.Parse("v" + strings.TrimPrefix(tag, "v"))
}

// ControlPlaneVersion returns the Kubernetes that the manifests under root run,
// or zero if there are none. It is ahead of the slot's from an upgrade's
// hand-over to its commit, and after a fallback.
func ControlPlaneVersion(root string) version.Version {
	image, _ := Cluster{Root: root}.imageOf(apiServerPod) // versionIn refuses an empty one.
	v, _ := versionIn(image)
	return v
}

// ImagesInUse returns those of the control plane, and of any that it may go back to.
func (c Cluster) ImagesInUse() (images []string, err error) {
	if c.IsWorker() {
		return nil, nil
	}
	for _, pod := range StaticPods {
		image, err := c.imageOf(pod)
		if err != nil {
			return nil, err
		}
		images = append(images, image)
	}
	before, err := c.loadSet(beforeSet)
	for _, manifest := range before {
		if image, err := imageIn(manifest); err == nil {
			images = append(images, image)
		}
	}
	return images, err
}
