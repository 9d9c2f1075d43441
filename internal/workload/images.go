package workload

import (
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// ImageUse is an object's reference to a container image.
type ImageUse struct {
	// Image is the name as the manifest spells it.
	Image  string
	Object string
	Place  string
}

// podSpecPaths says where each built-in kind has its pod's spec.
var podSpecPaths = map[string][]string{
	"Pod":                   {"spec"},
	"PodTemplate":           {"template", "spec"},
	"ReplicationController": {"spec", "template", "spec"},
	"DaemonSet.apps":        {"spec", "template", "spec"},
	"Deployment.apps":       {"spec", "template", "spec"},
	"ReplicaSet.apps":       {"spec", "template", "spec"},
	"StatefulSet.apps":      {"spec", "template", "spec"},
	"Job.batch":             {"spec", "template", "spec"},
	"CronJob.batch":         {"spec", "jobTemplate", "spec", "template", "spec"},
}

// imageFields are the lists in a pod's spec whose items name an image.
var imageFields = []struct {
	list string
	path []string
}{
	{"initContainers", []string{"image"}},
	{"containers", []string{"image"}},
	{"volumes", []string{"image", "reference"}},
}

// Images returns the images that the built-in workload kinds use, once for each object.
func (s Set) Images() (uses []ImageUse) {
	for _, o := range s.objects {
		for _, image := range o.images() {
			uses = append(uses, ImageUse{Image: image, Object: o.String(), Place: o.place()})
		}
	}
	return uses
}

// images skips a field of the wrong type. Reporting that is the API server's job.
func (o object) images() (images []string) {
	specPath, ok := podSpecPaths[o.GroupKind()]
	var fields map[string]any
	if !ok || json.Unmarshal(o.JSON, &fields) != nil {
		return nil
	}
	spec, _, _ := unstructured.NestedMap(fields, specPath...)
	for _, field := range imageFields {
		items, _ := spec[field.list].([]any)
		for _, item := range items {
			item, _ := item.(map[string]any)
			image, _, _ := unstructured.NestedString(item, field.path...)
			if image != "" && !slices.Contains(images, image) {
				images = append(images, image)
			}
		}
	}
	return images
}
