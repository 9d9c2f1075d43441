// Package turn owns what the controller and the agents tell each other in a
// Node's annotations. Those outlive any OSUpgrade. docs/reference/formats.md gives them.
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
	// AddonsOrdered is the Kubernetes to which this control plane is to take the add-ons.
	AddonsOrdered = "monok8s.io/addons-ordered"
)

// The node writes these.
const (
	// Requested asks for a turn for an upgrade by hand.
	Requested Key[Request] = "monok8s.io/turn-request"
	// Upgrading is there from before an upgrade is past cancelling until it has
	// ended, one way or the other. No turn is taken from such a node.
	Upgrading = "monok8s.io/upgrading"
	// AddonsDone is the last AddonsOrdered that the node has carried out.
	AddonsDone = "monok8s.io/addons-done"
)

// `ctl node remove` writes the first on a control plane, whose agent takes it off again.
const (
	// RemoveMember names a member that is to be taken out of etcd.
	RemoveMember = "monok8s.io/remove-member"
	// RemoveFailed says why that failed.
	RemoveFailed = "monok8s.io/remove-member-failed"
)

// Mark is a node's turn.
type Mark struct {
	// For is a progress object's namespace/name, or a Request's key.
	For   string      `json:"for"`
	Since metav1.Time `json:"since"`
	// Cordoned says that the cordon is the controller's to lift.
	Cordoned bool `json:"cordoned,omitempty"`
	// Drained says that the node may begin.
	Drained bool `json:"drained,omitempty"`
}

// Request is an upgrade by hand that is staged.
type Request struct {
	Key     string          `json:"key"`
	Version version.Version `json:"version"`
}

// Answer is for the Request of that key.
type Answer struct {
	Key     string `json:"key"`
	Message string `json:"message"`
	// Refused means that it will get no turn.
	Refused bool `json:"refused,omitempty"`
}

// Key names an annotation that holds a T as JSON.
type Key[T any] string

// Get returns false if the Node has none that can be read.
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
