package v1alpha1

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// OSUpgrade moves nodes to another release of the OS and of Kubernetes. It
// counts in any namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:path=osupgrades,shortName=osu
// +kubebuilder:metadata:annotations="monok8s.io/schema-revision=7"
// +kubebuilder:printcolumn:name="Desired",type=string,JSONPath=`.spec['desiredVersion','version']`
// +kubebuilder:printcolumn:name="Resolved",type=string,JSONPath=`.status.resolvedVersion`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Targets",type=integer,JSONPath=`.status.summary.targetedNodes`
// +kubebuilder:printcolumn:name="OK",type=integer,JSONPath=`.status.summary.succeededNodes`
// +kubebuilder:printcolumn:name="Fail",type=integer,JSONPath=`.status.summary.failedNodes`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`,priority=1
type OSUpgrade struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// The version to reach, where to find it, and on which nodes.
	Spec OSUpgradeSpec `json:"spec"`
	// Where the rollout stands. The controller writes it.
	// +kubebuilder:default={}
	Status OSUpgradeStatus `json:"status,omitempty,omitzero"`
}

// OSUpgradeList is a list of OSUpgrades.
//
// +kubebuilder:object:root=true
type OSUpgradeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []OSUpgrade `json:"items"`
}

// OSUpgradeSpec is what a user asks for.
//
// +kubebuilder:validation:XValidation:rule="has(self.desiredVersion) || has(self.version)",message="set desiredVersion to stable, latest or a version"
// +kubebuilder:validation:XValidation:rule="!has(self.desiredVersion) || !has(self.version) || self.desiredVersion == self.version",message="version is another name for desiredVersion, and the two differ; keep one"
// +kubebuilder:validation:XValidation:rule="has(self.catalog) != has(self.imageURL)",message="set either catalog or imageURL"
// +kubebuilder:validation:XValidation:rule="has(self.imageURL) == has(self.checksum)",message="imageURL and checksum go together; a catalog holds its own checksums"
// +kubebuilder:validation:XValidation:rule="!has(self.imageURL) || (!has(self.desiredVersion) || self.desiredVersion.contains('.')) && (!has(self.version) || self.version.contains('.'))",message="stable and latest need a catalog, as any channel does; with imageURL, name the release's version"
// +kubebuilder:validation:XValidation:rule="!has(self.follow) || has(self.catalog)",message="follow needs a catalog"
// +kubebuilder:validation:XValidation:rule="!has(self.healthChecks) || self.healthChecks.all(c, [has(c.workload), has(c.condition), has(c.http)].exists_one(set, set))",message="each health check needs one of workload, condition and http"
type OSUpgradeSpec struct {
	// The version to reach: a channel of the catalog such as "stable", "latest"
	// (its highest), or a version such as v1.36.3-r1. A version without a revision
	// means the catalog's highest revision of it, and -r0 means the first.
	DesiredVersion VersionRequest `json:"desiredVersion,omitempty"`
	// Another name for desiredVersion.
	Version VersionRequest `json:"version,omitempty"`
	// The catalog that lists the releases. Without follow it is read once, and
	// again when the version or this field is edited.
	Catalog *CatalogSource `json:"catalog,omitempty"`

	// How often to read the catalog again, such as 1h. The upgrade then goes on to
	// each new version that desiredVersion comes to.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,5}([.][0-9]+)?(h|m|s|ms))+$') && duration(self) >= duration('1s')",message="write a duration of at least 1s, such as 30m or 6h"
	Follow *metav1.Duration `json:"follow,omitempty"`

	// The name of a Secret in this namespace with the login for the catalog and its
	// releases: the key token, or the keys username and password. Every node may read it.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	CredentialsSecretRef string `json:"credentialsSecretRef,omitempty"`

	// Where the controller posts each outcome, as JSON.
	ReportURL URL `json:"reportURL,omitempty"`
	// The URL of one release file, in place of a catalog. The version must then
	// be that release's own, with its revision.
	ImageURL URL `json:"imageURL,omitempty"`
	// The SHA-256 of the whole file at imageURL, as sha256:HEX.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule="self.matches('^(sha256:)?[0-9a-fA-F]{64}$')",message="write sha256: and the 64 hex digits that sha256sum prints"
	Checksum string `json:"checksum,omitempty"`
	// Narrows the upgrade to some of the nodes labelled
	// monok8s.io/control-agent=true. Absent or empty, it selects them all.
	// +kubebuilder:validation:XValidation:rule="!has(self.matchExpressions) || self.matchExpressions.all(e, e.operator in ['In', 'NotIn', 'Exists', 'DoesNotExist'])",message="an operator is In, NotIn, Exists or DoesNotExist"
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	// How hard a node drives its disk with the release. "fast" has no restraint.
	// "balanced" and "safe" back off, to keep the disk's sync latency within 3
	// and 1.5 times its idle value.
	// +kubebuilder:default=balanced
	FlashProfile FlashProfile `json:"flashProfile,omitempty"`
	// How long a node on the new release has to prove healthy before it goes
	// back to the old one, such as 10m or 1h. It counts from the start of the
	// boot, and includes a minute of unbroken health.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,5}([.][0-9]+)?(h|m|s|ms))+$') && duration(self) >= duration('3m')",message="write a duration of at least 3m, such as 10m or 1h30m"
	HealthTimeout *metav1.Duration `json:"healthTimeout,omitempty"`
	// What a trial requires of the workloads.
	TrialSettings `json:",inline"`

	// How long a node's pods have to be evicted, such as 10m. After that the node
	// is uncordoned, and the rollout halts.
	// +kubebuilder:default="10m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,5}([.][0-9]+)?(h|m|s|ms))+$') && duration(self) >= duration('1s')",message="write a duration of at least 1s, such as 10m or 1h30m"
	DrainTimeout *metav1.Duration `json:"drainTimeout,omitempty"`
	// How many workers may be down at once, for any reason: a number, or a
	// percentage of the selected workers, which is rounded down but never to 0.
	// +kubebuilder:default=1
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 && self <= 100000 : self.matches('^(100|[1-9][0-9]?)%$')",message="write a number of at least 1, or a percentage from 1% to 100%"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// How many nodes may download at once.
	// +kubebuilder:default=5
	// +kubebuilder:validation:Minimum=1
	MaxDownloads int32 `json:"maxDownloads,omitempty"`
	// Has every node download and verify its next release, and reboots none.
	StageOnly bool `json:"stageOnly,omitempty"`
	// When turns may start. Absent, at any time. Downloads don't wait for it.
	Window *Window `json:"window,omitempty"`
	// Starts nothing new, and stops downloads. A node in its turn finishes. A
	// restore of etcd by hand sets it.
	Paused bool `json:"paused,omitempty"`
	// A counter. Raise it to have the nodes that failed try the same release again.
	// +kubebuilder:validation:Minimum=0
	Retry int32 `json:"retry,omitempty"`
	// Allows a version below a node's own, within the same Kubernetes minor.
	AllowDowngrade bool `json:"allowDowngrade,omitempty"`
}

// Desired returns the version asked for, under either of its names.
func (s *OSUpgradeSpec) Desired() string { return cmp.Or(s.DesiredVersion, s.Version) }

// Window is the hours of the week in which turns may start.
//
// +kubebuilder:validation:XValidation:rule="has(self.start) == has(self.end)",message="start and end go together; leave both out for whole days"
// +kubebuilder:validation:XValidation:rule="!has(self.start) || !has(self.end) || self.start != self.end",message="start and end are the same; leave both out for whole days"
type Window struct {
	// The days on which it opens. Absent, every day.
	// +listType=set
	// +kubebuilder:validation:items:Enum=Mon;Tue;Wed;Thu;Fri;Sat;Sun
	Days []string `json:"days,omitempty"`
	// When it opens, such as "02:00".
	// +kubebuilder:validation:Pattern=`^([01][0-9]|2[0-3]):[0-5][0-9]$`
	// +kubebuilder:validation:MaxLength=5
	Start string `json:"start,omitempty"`
	// When it closes. A time before start is on the next day.
	// +kubebuilder:validation:Pattern=`^([01][0-9]|2[0-3]):[0-5][0-9]$`
	// +kubebuilder:validation:MaxLength=5
	End string `json:"end,omitempty"`
	// An IANA time zone, such as Europe/Berlin. Absent, UTC.
	// +kubebuilder:validation:MaxLength=64
	TimeZone string `json:"timeZone,omitempty"`
}

// VersionRequest is a channel, "latest" or a version.
//
// +kubebuilder:validation:MaxLength=64
// +kubebuilder:validation:XValidation:rule="self.matches('^(v|v[-a-z][-a-z0-9]*|[a-uw-z][-a-z0-9]*|v?(0|[1-9][0-9]{0,5})([.](0|[1-9][0-9]{0,5})){2}(-dev|-r(0|[1-9][0-9]{0,5}))?)$')",message="write stable, latest, or a version like v1.36.3 or v1.36.3-r1, or the name of another channel"
type VersionRequest = string

// URL is an http or https URL.
//
// +kubebuilder:validation:MaxLength=4096
// +kubebuilder:validation:XValidation:rule="isURL(self) && url(self).getScheme() in ['http', 'https'] && size(url(self).getHostname()) > 0",message="write an http:// or https:// URL"
// +kubebuilder:validation:XValidation:rule="!self.matches('^[^/]*//[^/?#]*@')",message="a URL may not hold a user or password, because every node could read it"
type URL = string

// CatalogSource says where a catalog is.
//
// +kubebuilder:validation:XValidation:rule="[has(self.url), has(self.inline), has(self.configMapRef)].exists_one(set, set)",message="set one of url, inline and configMapRef"
type CatalogSource struct {
	// The catalog's http or https URL. The URLs in it may be relative to this one.
	URL URL `json:"url,omitempty"`
	// The catalog's own text.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1048576
	Inline string `json:"inline,omitempty"`
	// The name of a ConfigMap in this namespace. The catalog is under its key
	// catalog.yaml, or under its only key.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
	ConfigMapRef string `json:"configMapRef,omitempty"`
}

// FlashProfile limits how fast a node writes a release.
//
// +kubebuilder:validation:Enum=fast;balanced;safe
type FlashProfile string

// The flash profiles, fastest first.
const (
	FlashFast     FlashProfile = "fast"
	FlashBalanced FlashProfile = "balanced"
	FlashSafe     FlashProfile = "safe"
)

// UpgradePhase sums up a rollout.
//
// +kubebuilder:validation:Enum=Pending;Accepted;RollingOut;Completed;Failed;Rejected
type UpgradePhase string

// The phases of an OSUpgrade.
const (
	UpgradePending    UpgradePhase = "Pending"
	UpgradeAccepted   UpgradePhase = "Accepted"
	UpgradeRollingOut UpgradePhase = "RollingOut"
	UpgradeCompleted  UpgradePhase = "Completed"
	UpgradeFailed     UpgradePhase = "Failed"
	UpgradeRejected   UpgradePhase = "Rejected"
)

// The condition types of an OSUpgrade.
const (
	ConditionCompleted   = "Completed"
	ConditionReady       = "Ready"
	ConditionReconciling = "Reconciling"
	ConditionStalled     = "Stalled"
	// ConditionCatalogCurrent is only on an upgrade with follow, and ConditionReported on one with a reportURL.
	ConditionCatalogCurrent = "CatalogCurrent"
	ConditionReported       = "Reported"
)

// OSUpgradeStatus is where a rollout stands.
type OSUpgradeStatus struct {
	// Pending (waiting for the catalog, a node or another upgrade), Accepted,
	// RollingOut, Completed, Failed (a node tried and failed) or Rejected (it
	// can't be done as written).
	Phase UpgradePhase `json:"phase,omitempty"`
	// The exact version that desiredVersion came to.
	ResolvedVersion string `json:"resolvedVersion,omitempty"`
	// The metadata.generation that this status is about, or -1 until the
	// controller has seen the object.
	// +kubebuilder:default=-1
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// The cause of the phase, as one word.
	Reason string `json:"reason,omitempty"`
	// The cause of the phase, as a sentence.
	Message string `json:"message,omitempty"`
	// Completed and Ready are true when every target node has the version.
	// Reconciling is true while work or waiting goes on, and Stalled when a
	// person is needed. CatalogCurrent is false while a followed catalog can't be
	// read, is refused or is stale, and Reported while reportURL takes no report.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// The target nodes, counted by how far they are.
	Summary *Summary `json:"summary,omitempty"`
	// When the rollout of resolvedVersion first completed.
	CompletedAt *metav1.Time `json:"completedAt,omitempty"`
	// What was read from the source, kept so that a catalog that changes can't
	// change a rollout.
	Resolution *Resolution `json:"resolution,omitempty"`

	// The versions that have failed here or were rolled back. follow skips them
	// until retry is raised.
	// +listType=atomic
	FailedVersions []FailedVersion `json:"failedVersions,omitempty"`

	// The outcomes that reportURL has not taken yet, the oldest first.
	// +listType=atomic
	PendingReports []Outcome `json:"pendingReports,omitempty"`

	// What the controller knows of the workloads during a rollout to several nodes.
	Workloads *RolloutWorkloads `json:"workloads,omitempty"`
}

// FailedVersion is a version that an upgrade has given up.
type FailedVersion struct {
	// The exact version.
	Version string `json:"version"`
	// What spec.retry was when it failed.
	Retry int32 `json:"retry,omitempty"`
}

// Outcome is how the rollout of one version ended.
type Outcome struct {
	// When it ended.
	Time metav1.Time `json:"time"`
	// The version, if desiredVersion came to one.
	Version string `json:"version,omitempty"`
	// Completed, Failed or Rejected.
	Phase UpgradePhase `json:"phase"`
	// The cause, as one word.
	Reason string `json:"reason"`
	// The cause, as a sentence.
	Message string `json:"message"`
	// The nodes, counted by how far they were.
	Summary Summary `json:"summary"`
}

// Summary counts an upgrade's nodes.
type Summary struct {
	// The nodes that the upgrade selects.
	TargetedNodes int32 `json:"targetedNodes"`
	// Those that have not begun.
	PendingNodes int32 `json:"pendingNodes"`
	// Those between downloading and verifying.
	RunningNodes int32 `json:"runningNodes"`
	// Those that have the version.
	SucceededNodes int32 `json:"succeededNodes"`
	// Those that failed or were rejected.
	FailedNodes int32 `json:"failedNodes"`
}

// Resolution is the part of a catalog that one rollout may need.
type Resolution struct {
	// The metadata.generation at which the source was read.
	Generation int64 `json:"generation"`
	// A hash of the version and the source as they were written then.
	RequestHash string `json:"requestHash"`
	// The releases of resolvedVersion, and the stepping stones to it.
	// +listType=atomic
	Releases []BoardRelease `json:"releases"`
}

// BoardRelease is a release and the board that it is for.
type BoardRelease struct {
	Release `json:",inline"`
	// The board that the release is for. Absent, it is offered to any.
	Board string `json:"board,omitempty"`
	// Whether the catalog blocks this version on this board.
	Blocked bool `json:"blocked,omitempty"`
}
