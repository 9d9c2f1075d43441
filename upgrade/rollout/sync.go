package rollout

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/version"
)

// rollOut takes every rollout one step on. Its writes bring it back for the next.
func (c *controller) rollOut(ctx context.Context) error {
	f := facts{
		upgrades:   kube.Cached[*v1alpha1.OSUpgrade](c.upgrades),
		progresses: kube.Cached[*v1alpha1.OSUpgradeProgress](c.progresses),
		nodes:      c.cachedNodes(),
		now:        metav1.Now(),
	}
	if len(decide(f)) == 0 {
		return nil
	}
	// The caches may not show the last pass's writes yet, and a turn that they
	// hid would be given twice. So they only say whether there is work.
	upgrades, err := c.client.Upgrades("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	progresses, err := c.client.Progresses("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	f.upgrades, f.progresses = pointers(upgrades.Items), pointers(progresses.Items)
	var failures []error
	for _, w := range decide(f) {
		failures = append(failures, c.write(ctx, w))
	}
	return errors.Join(failures...)
}

func pointers[T any](items []T) []*T {
	all := make([]*T, len(items))
	for i := range items {
		all[i] = &items[i]
	}
	return all
}

func (c *controller) cachedNodes() []node {
	var nodes []node
	for _, object := range kube.Cached[*corev1.Node](c.nodes) {
		n := node{name: object.Name, labels: object.Labels}
		if mirror, ok := kube.Lookup[*v1alpha1.MonoKSConfig](c.mirrors, c.namespace, n.name); ok {
			n.version, _ = version.Parse(mirror.Status.Version) // One that can't be read is unknown.
			n.board = mirror.Status.Board
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func (c *controller) write(ctx context.Context, w write) (err error) {
	switch p := w.progress; w.verb {
	case createProgress:
		_, err = c.client.Progresses(p.Namespace).Create(ctx, p, metav1.CreateOptions{})
	case updateSpec:
		_, err = c.client.Progresses(p.Namespace).Update(ctx, p, metav1.UpdateOptions{})
	case updateStatus:
		_, err = c.client.Progresses(p.Namespace).UpdateStatus(ctx, p, metav1.UpdateOptions{})
	case deleteProgress:
		err = c.client.Progresses(p.Namespace).Delete(ctx, p.Name, metav1.DeleteOptions{})
		if apierrors.IsNotFound(err) {
			return nil // The garbage collector was quicker.
		}
	case updateUpgrade:
		_, err = c.client.Upgrades(w.upgrade.Namespace).UpdateStatus(ctx, w.upgrade, metav1.UpdateOptions{})
	}
	if err == nil && w.event.reason != "" {
		c.record(ctx, w.upgrade, w.event)
	}
	return err
}

// record only logs a failure: the write that the event tells of is already made.
func (c *controller) record(ctx context.Context, upgrade *v1alpha1.OSUpgrade, e event) {
	slog.Info(e.message, "osupgrade", displayName(upgrade), "reason", e.reason)
	now, kind := metav1.Now(), corev1.EventTypeNormal
	if e.warning {
		kind = corev1.EventTypeWarning
	}
	_, err := c.client.Events(upgrade.Namespace).Create(ctx, &corev1.Event{
		// Timestamps have whole seconds, so the name keeps events in order.
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x", shortName(upgrade.Name), now.UnixNano())},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: upgradeKind.GroupVersion().String(), Kind: upgradeKind.Kind,
			Namespace: upgrade.Namespace, Name: upgrade.Name, UID: upgrade.UID,
		},
		Type: kind, Reason: e.reason, Message: e.message,
		Source:         corev1.EventSource{Component: "monok8s-controller"},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, metav1.CreateOptions{})
	if err != nil {
		slog.Warn("can't record an event", "osupgrade", displayName(upgrade), "error", err)
	}
}
