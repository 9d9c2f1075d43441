package workload

import (
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"monok8s.io/monok8s/internal/kube"
)

// builtInNamespaces exist in every cluster.
var builtInNamespaces = []string{"default", "kube-system", "kube-public", "kube-node-lease"}

// clusterWideKinds are the built-in kinds that charts use and that have no namespace. The list need not be complete:
// the API server ignores a namespace in the manifest of a cluster-wide object.
var clusterWideKinds = []string{
	"Namespace", "Node", "PersistentVolume", kindCRD,
	"APIService.apiregistration.k8s.io",
	"ClusterRole.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io",
	"CSIDriver.storage.k8s.io", "StorageClass.storage.k8s.io", "VolumeAttributesClass.storage.k8s.io",
	"DeviceClass.resource.k8s.io",
	"FlowSchema.flowcontrol.apiserver.k8s.io", "PriorityLevelConfiguration.flowcontrol.apiserver.k8s.io",
	"IngressClass.networking.k8s.io",
	"MutatingAdmissionPolicy.admissionregistration.k8s.io",
	"MutatingAdmissionPolicyBinding.admissionregistration.k8s.io",
	"MutatingWebhookConfiguration.admissionregistration.k8s.io",
	"PriorityClass.scheduling.k8s.io",
	"RuntimeClass.node.k8s.io",
	"ValidatingAdmissionPolicy.admissionregistration.k8s.io",
	"ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io",
	"ValidatingWebhookConfiguration.admissionregistration.k8s.io",
}

// inNamespace does what helm install --create-namespace does and helm template doesn't: it puts the objects that have
// no namespace in the given one, and adds that Namespace.
func inNamespace(objects []object, namespace string) ([]object, error) {
	clusterWide := slices.Concat(clusterWideKinds, clusterWideCustomKinds(objects))
	exists := slices.Contains(builtInNamespaces, namespace)
	var placed []object
	for _, o := range objects {
		exists = exists || o.GroupKind() == "Namespace" && o.Name == namespace
		if o.Namespace == "" && !slices.Contains(clusterWide, o.GroupKind()) {
			var fields unstructured.Unstructured
			err := fields.UnmarshalJSON(o.JSON)
			if err == nil {
				fields.SetNamespace(namespace)
				o.JSON, err = json.Marshal(fields.Object)
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", o.place(), err)
			}
			o.Namespace = namespace
		}
		placed = append(placed, o)
	}
	if exists {
		return placed, nil
	}
	added, err := kube.Parse(fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":%q}}`, namespace))
	if err != nil {
		return nil, err
	}
	return slices.Insert(placed, 0, object{Object: added[0], file: "--helm-namespace"}), nil
}

// clusterWideCustomKinds returns the kinds without a namespace that the CRDs among the objects define.
func clusterWideCustomKinds(objects []object) (kinds []string) {
	for _, o := range objects {
		var crd struct {
			Spec struct {
				Group, Scope string
				Names        struct{ Kind string }
			}
		}
		if o.GroupKind() == kindCRD && json.Unmarshal(o.JSON, &crd) == nil && crd.Spec.Scope == "Cluster" {
			kinds = append(kinds, crd.Spec.Names.Kind+"."+crd.Spec.Group)
		}
	}
	return kinds
}
