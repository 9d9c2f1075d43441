package kube

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Warn makes a warning event about an object. The same message about the same object makes no second event, for as long
// as the server keeps the first.
func (c *Client) Warn(ctx context.Context, kind string, object metav1.Object, reason, message string) error {
	now, sum := metav1.Now(), sha256.Sum256([]byte(string(object.GetUID())+message))
	events := c.Events(cmp.Or(object.GetNamespace(), metav1.NamespaceDefault))
	_, err := events.Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("monok8s.%.12x", sum)},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: "v1", Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName(), UID: object.GetUID(),
		},
		Type: corev1.EventTypeWarning, Reason: reason, Message: message, Source: corev1.EventSource{Component: FieldManager},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
