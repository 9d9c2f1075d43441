// Package v1alpha1 holds the three kinds of the monok8s.io API group, and the
// manifests that install them in a cluster.
//
// +kubebuilder:object:generate=true
// +groupName=monok8s.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

//go:generate go tool -modfile=../../hack/tools/go.mod controller-gen object crd paths=. output:crd:dir=manifests/crds

// GroupVersion is the group and version of every kind here.
var GroupVersion = schema.GroupVersion{Group: "monok8s.io", Version: "v1alpha1"}

const (
	// LabelControlAgent is "true" on the Nodes that take part in upgrades.
	LabelControlAgent = "monok8s.io/control-agent"
	// AnnotationRoleLabels lists the role labels that the controller set on a
	// Node, so that it removes those and no others.
	AnnotationRoleLabels = "monok8s.io/role-labels"
	// AnnotationTaints lists the taints that the controller set on a Node, likewise.
	AnnotationTaints = "monok8s.io/taints"
	// TaintBootstrap keeps pods off a new worker until no upgrade is due there.
	TaintBootstrap = "monok8s.io/bootstrap"
	// SchemaRevision is the AnnotationSchemaRevision of Manifests.
	SchemaRevision = 7
	// AnnotationSchemaRevision is a number on each CRD, raised whenever any of
	// Manifests changes. A node doesn't apply its own over those with a higher one.
	AnnotationSchemaRevision = "monok8s.io/schema-revision"
	// ControllerUser is the common name of the controller's client certificate.
	ControllerUser = "monok8s:controller"
)

// AddToScheme registers the kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&MonoKSConfig{}, &MonoKSConfigList{},
		&OSUpgrade{}, &OSUpgradeList{},
		&OSUpgradeProgress{}, &OSUpgradeProgressList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
