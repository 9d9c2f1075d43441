package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// OSUpgradeProgress is one node's part in an OSUpgrade, which owns it. The
// controller writes the spec, and the node reports in the status.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=osupgradeprogresses,shortName=osup
// +kubebuilder:metadata:annotations="monok8s.io/schema-revision=7"
// +kubebuilder:selectablefield:JSONPath=`.spec.nodeName`
// +kubebuilder:selectablefield:JSONPath=`.spec.sourceRef.name`
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name="Source",type=string,JSONPath=`.spec.sourceRef.name`
// +kubebuilder:printcolumn:name="Current",type=string,JSONPath=`.status.currentVersion`
// +kubebuilder:printcolumn:name="Target",type=string,JSONPath=`.status.targetVersion`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`,priority=1
type OSUpgradeProgress struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The controller's instructions to the node.
	Spec OSUpgradeProgressSpec `json:"spec"`
	// How far the node is.
	Status OSUpgradeProgressStatus `json:"status,omitempty"`
}

// OSUpgradeProgressList is a list of OSUpgradeProgresses.
//
// +kubebuilder:object:root=true
type OSUpgradeProgressList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []OSUpgradeProgress `json:"items"`
}

// OSUpgradeProgressSpec is what the controller tells a node to do.
//
// +kubebuilder:validation:XValidation:rule="!self.?turn.orValue(false) || has(self.release)",message="a turn needs a release"
type OSUpgradeProgressSpec struct {
	// The OSUpgrade that this object belongs to.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="sourceRef can't be changed"
	SourceRef SourceRef `json:"sourceRef"`
	// The Node that acts on this object.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="nodeName can't be changed"
	NodeName string `json:"nodeName"`
	// The node's installID. If that changes, this object is made anew.
	InstallID string `json:"installID,omitempty"`
	// The release to download and stage now. Absent, the node has nothing to do.
	Release *Release `json:"release,omitempty"`
	// The OSUpgrade's flashProfile.
	FlashProfile FlashProfile `json:"flashProfile,omitempty"`
	// The OSUpgrade's healthTimeout.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) > duration('0s')",message="write a duration such as 10m"
	HealthTimeout *metav1.Duration `json:"healthTimeout,omitempty"`
	// The OSUpgrade's workloadHealth and healthChecks.
	TrialSettings `json:",inline"`

	// The workloads that were ready before the rollout. Their pods on this node
	// must be ready in its trial.
	// +listType=atomic
	ReadyWorkloads []string `json:"readyWorkloads,omitempty"`

	// The OSUpgrade's credentialsSecretRef.
	CredentialsSecretRef string `json:"credentialsSecretRef,omitempty"`

	// Tells a node that has committed the release to go back to its previous one,
	// because the release has broken a workload.
	GoBack bool `json:"goBack,omitempty"`

	// The OSUpgrade's retry, as it was when the release was set.
	Retry int32 `json:"retry,omitempty"`
	// The OSUpgrade's allowDowngrade, as it was when the release was set.
	AllowDowngrade bool `json:"allowDowngrade,omitempty"`
	// What the node's drain waits for, while there is one.
	Drain string `json:"drain,omitempty"`
	// Whether the node may go on from staged and reboot.
	Turn bool `json:"turn,omitempty"`
}

// SourceRef names an OSUpgrade.
type SourceRef struct {
	// The OSUpgrade's name.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// The OSUpgrade's namespace.
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace"`
	// The OSUpgrade's UID, which tells it from an earlier one of the same name.
	UID types.UID `json:"uid"`
}

// Release is one release file.
type Release struct {
	// The release's exact version.
	Version string `json:"version"`
	// Where the file is.
	URL string `json:"url"`
	// The SHA-256 of the whole file, as sha256:HEX.
	Checksum string `json:"checksum,omitempty"`
	// The SHA-256 of the file's index, as sha256:HEX. It pins the same content,
	// and lets a node fetch only the parts that it lacks.
	IndexChecksum string `json:"indexChecksum,omitempty"`
}

// ProgressPhase is how far a node is with one release.
//
// +kubebuilder:validation:Enum=pending;downloading;staged;draining;upgrading;rebooting;verifying;completed;failed;rejected
type ProgressPhase string

// The phases of an OSUpgradeProgress, in order. The last three are final.
const (
	ProgressPending     ProgressPhase = "pending"
	ProgressDownloading ProgressPhase = "downloading"
	ProgressStaged      ProgressPhase = "staged"
	ProgressDraining    ProgressPhase = "draining"
	ProgressUpgrading   ProgressPhase = "upgrading"
	ProgressRebooting   ProgressPhase = "rebooting"
	ProgressVerifying   ProgressPhase = "verifying"
	ProgressCompleted   ProgressPhase = "completed"
	ProgressFailed      ProgressPhase = "failed"
	ProgressRejected    ProgressPhase = "rejected"
)

// Final reports whether nothing follows the phase.
func (p ProgressPhase) Final() bool {
	return p == ProgressCompleted || p == ProgressFailed || p == ProgressRejected
}

// OSUpgradeProgressStatus is how far a node is.
type OSUpgradeProgressStatus struct {
	// The version that the node has committed.
	CurrentVersion string `json:"currentVersion,omitempty"`
	// The version at the end of the path.
	TargetVersion string `json:"targetVersion,omitempty"`
	// pending, downloading, staged, draining, upgrading, rebooting or verifying,
	// and in the end completed, failed or rejected.
	Phase ProgressPhase `json:"phase,omitempty"`
	// When the node began to download.
	StartedAt *metav1.Time `json:"startedAt,omitempty"`
	// When the phase became completed, failed or rejected.
	CompletedAt *metav1.Time `json:"completedAt,omitempty"`
	// When this status last changed.
	LastUpdatedAt *metav1.Time `json:"lastUpdatedAt,omitempty"`
	// How many times the node has tried again.
	RetryCount int32 `json:"retryCount,omitempty"`
	// The slot that the release is written to.
	// +kubebuilder:validation:Enum=A;B
	InactivePartition string `json:"inactivePartition,omitempty"`
	// Why the phase is failed or rejected, as a sentence.
	FailureReason string `json:"failureReason,omitempty"`
	// What the node is doing or waiting for.
	Message string `json:"message,omitempty"`
	// During a worker's trial, what a control plane finds for its healthChecks.
	ClusterChecks *ClusterChecks `json:"clusterChecks,omitempty"`

	// The versions that the node goes through, ending with targetVersion.
	// +listType=atomic
	PlannedPath []string `json:"plannedPath,omitempty"`
	// Which hop of plannedPath the node is on, counted from 1.
	CurrentStep int32 `json:"currentStep,omitempty"`
	// The version that this hop starts from.
	CurrentFrom string `json:"currentFrom,omitempty"`
	// The version that this hop leads to.
	CurrentTo string `json:"currentTo,omitempty"`
	// The bytes of this hop that came over the network.
	BytesFetched int64 `json:"bytesFetched,omitempty"`
	// The bytes of this hop that the node already had in a slot.
	BytesReused int64 `json:"bytesReused,omitempty"`
	// The bytes of this hop that were written to the slot.
	BytesWritten int64 `json:"bytesWritten,omitempty"`
}
