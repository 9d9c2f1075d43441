package state

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"sigs.k8s.io/yaml"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/version"
)

// The control plane's static pods. Each has one container, of the same name.
const (
	EtcdPod              = "etcd"
	APIServerPod         = "kube-apiserver"
	ControllerManagerPod = "kube-controller-manager"
	SchedulerPod         = "kube-scheduler"
)

// StaticPods lists the control plane's pods.
var StaticPods = []string{EtcdPod, APIServerPod, ControllerManagerPod, SchedulerPod}

// Manifest returns the path of a static pod's manifest.
func Manifest(pod string) string { return ManifestDir + "/" + pod + ".yaml" }

// ImageIn returns the image that a manifest runs.
func ImageIn(manifest []byte) (string, error) {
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

// CommandIn returns the command line of a manifest. It is empty for a damaged one.
func CommandIn(manifest []byte) []string {
	var pod struct {
		Spec struct{ Containers []struct{ Command []string } }
	}
	if yaml.Unmarshal(manifest, &pod) != nil || len(pod.Spec.Containers) == 0 {
		return nil
	}
	return pod.Spec.Containers[0].Command
}

// EncryptionFlag is the API server's flag that names its keys for Secrets.
const EncryptionFlag = "encryption-provider-config"

// APIServerFlag returns the value that the API server's manifest gives a flag, or "".
func (r Root) APIServerFlag(name string) string {
	manifest, _ := os.ReadFile(r.Path(Manifest(APIServerPod))) // A missing manifest has no flags.
	for _, word := range CommandIn(manifest) {
		if value, found := strings.CutPrefix(word, "--"+name+"="); found {
			return value
		}
	}
	return ""
}

// ImageTag returns the tag of an image reference.
func ImageTag(image string) string { return image[strings.LastIndex(image, ":")+1:] }

// ImageVersion returns the version in an image's tag, or in a bare tag. etcd's tags have no "v", and end in a
// build number.
func ImageVersion(image string) (version.Version, error) {
	tag, _, _ := strings.Cut(ImageTag(image), "-")
	return version.Parse("v" + strings.TrimPrefix(tag, "v"))
}

// PodVersion returns the version that a pod's manifest in the set runs. It is zero if that is missing or damaged.
func (files FileSet) PodVersion(pod string) version.Version {
	image, _ := ImageIn(files[Manifest(pod)]) // ImageVersion refuses an empty name.
	v, _ := ImageVersion(image)
	return v
}

// PodImage returns a static pod's image. While the manifest is missing or damaged, it reads the good copy.
func (r Root) PodImage(pod string) (string, error) {
	live, _ := os.ReadFile(r.Path(Manifest(pod))) // ImageIn refuses an empty manifest.
	image, err := ImageIn(live)
	if err != nil {
		good, _ := r.LoadSet(GoodSet) // As above.
		image, err = ImageIn(good[Manifest(pod)])
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", Manifest(pod), err)
	}
	return image, nil
}

// ControlPlaneVersion returns the Kubernetes version of the manifests, or zero if there are none. It is ahead of the
// running release's from an upgrade's hand-over to its reboot, and after a fallback.
func (r Root) ControlPlaneVersion() version.Version {
	image, _ := r.PodImage(APIServerPod) // ImageVersion refuses an empty name.
	v, _ := ImageVersion(image)
	return v
}

// ImagesInUse returns the control plane's images, and those that an undo would go back to. A worker has none.
func (r Root) ImagesInUse() (images []string, err error) {
	if id, err := r.Journal().Identity(); err != nil || id != nil && id.Role == v1alpha1.RoleWorker {
		return nil, err
	}
	for _, pod := range StaticPods {
		image, err := r.PodImage(pod)
		if err != nil {
			return nil, err
		}
		images = append(images, image)
	}
	before, err := r.LoadSet(BeforeUpgradeSet)
	for _, manifest := range before {
		if image, err := ImageIn(manifest); err == nil {
			images = append(images, image)
		}
	}
	return images, err
}
