package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// TrialSettings say what a release's trial requires beyond a healthy node.
type TrialSettings struct {
	// Require, the default, makes a release fail if it breaks a workload. Ignore
	// leaves the workloads out of the verdict, but for DNS, Services and those in
	// healthChecks. The release's manifests are then applied after the commit.
	WorkloadHealth WorkloadHealth `json:"workloadHealth,omitempty"`

	// Further things that must be well before a node commits, whether or not they
	// were before.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	HealthChecks []HealthCheck `json:"healthChecks,omitempty"`
}

// WorkloadHealth says whether the user's workloads count in a trial.
//
// +kubebuilder:validation:Enum=Require;Ignore
type WorkloadHealth string

// The choices of WorkloadHealth.
const (
	WorkloadsRequired WorkloadHealth = "Require"
	WorkloadsIgnored  WorkloadHealth = "Ignore"
)

// HealthCheck has exactly one of its fields.
type HealthCheck struct {
	// A workload that must be ready.
	Workload *WorkloadCheck `json:"workload,omitempty"`
	// A condition that an object must have.
	Condition *ConditionCheck `json:"condition,omitempty"`
	// A request that must succeed. The node on trial makes it.
	HTTP *HTTPCheck `json:"http,omitempty"`
}

// WorkloadCheck names a workload, or selects pods.
//
// +kubebuilder:validation:XValidation:rule="has(self.name) != has(self.selector)",message="set either name or selector"
type WorkloadCheck struct {
	// The namespace. Absent, the OSUpgrade's own.
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace,omitempty"`
	// The kind of the named workload. Absent, Deployment.
	// +kubebuilder:validation:Enum=Deployment;StatefulSet;DaemonSet;Job;Pod
	Kind string `json:"kind,omitempty"`
	// The workload's name.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	Name string `json:"name,omitempty"`
	// Selects pods. There must be one, and all that have not ended must be ready.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// ConditionCheck names an entry of an object's status.conditions.
type ConditionCheck struct {
	// The object's API version, such as cert-manager.io/v1.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=317
	APIVersion string `json:"apiVersion"`
	// The object's kind.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Kind string `json:"kind"`
	// The object's namespace, if its kind has one. Absent, the OSUpgrade's own.
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace,omitempty"`
	// The object's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// The condition's type, such as Ready.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=316
	Type string `json:"type"`
	// The status that it must have. Absent, "True".
	// +kubebuilder:validation:Enum="True";"False";Unknown
	Status metav1.ConditionStatus `json:"status,omitempty"`
}

// HTTPCheck is a GET request from the node, which doesn't use the cluster's DNS.
type HTTPCheck struct {
	// The URL, such as http://localhost:30080/healthz.
	URL URL `json:"url"`
	// The status of the answer. Absent, any from 200 to 399.
	// +kubebuilder:validation:Minimum=100
	// +kubebuilder:validation:Maximum=599
	Status int32 `json:"status,omitempty"`
}

// RolloutWorkloads follows the workloads through the rollout of one version.
type RolloutWorkloads struct {
	// The workloads that were ready before the first turn, as "KIND NAMESPACE/NAME".
	// +listType=atomic
	Ready []string `json:"ready,omitempty"`
	// Since when one of them has had a pod that is not ready on an upgraded node.
	UnreadySince *metav1.Time `json:"unreadySince,omitempty"`
	// Why the release was given up. The upgraded nodes then go back.
	Failure string `json:"failure,omitempty"`
	// What spec.retry was at that time.
	Retry int32 `json:"retry,omitempty"`
}

// ClusterChecks is the result of the health checks that read the API, which a worker may not.
type ClusterChecks struct {
	// Why one of them fails. Absent, they all pass.
	Failure string `json:"failure,omitempty"`
}
