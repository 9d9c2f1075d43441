// Package turn owns the Node annotations through which the controller and the agents coordinate upgrades. They outlive
// any OSUpgrade. docs/reference/formats.md lists them.
package turn

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/version"
)

// The controller writes these.
const (
	// Marked holds a Mark for as long as the node has a turn.
	Marked Key[Mark] = "monok8s.io/turn"
	// Answered says why a Request has no turn yet.
	Answered Key[Answer] = "monok8s.io/turn-answer"
	// AddonsOrdered is the Kubernetes version to which this control plane must upgrade the add-ons.
	AddonsOrdered = "monok8s.io/addons-ordered"
)

// The node writes these.
const (
	// Requested asks for a turn for a manual upgrade.
	Requested Key[Request] = "monok8s.io/turn-request"
	// Upgrading is set just before an upgrade can no longer be cancelled, and removed when it ends. The controller
	// never withdraws the turn of such a node.
	Upgrading = "monok8s.io/upgrading"
	// Rebooting claims the right to reboot a node that nothing else has cured, or to restart its control plane. Only one
	// node has it at a time.
	Rebooting Key[Claim] = "monok8s.io/rebooting"
	// AddonsDone is the last AddonsOrdered that the node has carried out.
	AddonsDone = "monok8s.io/addons-done"
)

// `ctl node remove` writes RemoveMember on a control plane, whose agent deletes it when it is done.
const (
	// RemoveMember names an etcd member to remove.
	RemoveMember = "monok8s.io/remove-member"
	// RemoveFailed says why that failed.
	RemoveFailed = "monok8s.io/remove-member-failed"
)

// Mark is a node's turn.
type Mark struct {
	// For is a progress object's namespace/name, or a Request's key.
	For   string      `json:"for"`
	Since metav1.Time `json:"since"`
	// Cordoned is true if the controller cordoned the node, and so must uncordon it.
	Cordoned bool `json:"cordoned,omitempty"`
	// Drained is true once the node may begin its upgrade.
	Drained bool `json:"drained,omitempty"`
}

// Claim is the value of Rebooting.
type Claim struct {
	Since metav1.Time `json:"since"`
}

// Request asks for a turn for a manual upgrade that is staged.
type Request struct {
	Key     string          `json:"key"`
	Version version.Version `json:"version"`
	// Urgent is for leaving a release that has broken a workload, whose budget then allows no eviction. The turn goes on
	// after a short drain.
	Urgent bool `json:"urgent,omitempty"`
}

// Answer is the controller's reply to the Request with the same key.
type Answer struct {
	Key     string `json:"key"`
	Message string `json:"message"`
	// Refused is true if the request will never get a turn.
	Refused bool `json:"refused,omitempty"`
}

// Key names an annotation that holds a T as JSON.
type Key[T any] string

// Get returns the annotation's value. It returns false if the annotation is missing or invalid.
func (k Key[T]) Get(node *corev1.Node) (value T, ok bool) {
	text, ok := node.Annotations[string(k)]
	ok = ok && json.Unmarshal([]byte(text), &value) == nil
	return value, ok
}

// Text returns the annotation's value.
func (k Key[T]) Text(value T) string {
	text, _ := json.Marshal(value) // These are plain structs.
	return string(text)
}

// Set changes the Node in memory.
func (k Key[T]) Set(node *corev1.Node, value T) {
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, string(k), k.Text(value))
}
