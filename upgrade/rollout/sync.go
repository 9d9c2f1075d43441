package rollout

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/kube"
)

// rollOut advances every rollout by one step. Its writes trigger the next call.
func (c *controller) rollOut(ctx context.Context) error {
	if err := c.awaitPendingWrites(ctx); err != nil {
		return err
	}
	f := c.facts()
	c.metrics.observe(f)
	var err error
	if f.survey, err = c.survey(ctx, f); err != nil {
		return err
	}
	var failures []error
	for _, w := range decide(f) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		e, err := c.write(ctx, w)
		c.pendingWrites, failures = append(c.pendingWrites, e), append(failures, err)
	}
	return errors.Join(failures...)
}

func (c *controller) facts() facts {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := facts{
		upgrades:   kube.Cached[*v1alpha1.OSUpgrade](c.upgrades),
		progresses: kube.Cached[*v1alpha1.OSUpgradeProgress](c.progresses),
		nodes:      kube.Cached[*corev1.Node](c.nodes),
		mirrors:    map[string]*v1alpha1.MonoKSConfig{},
		drains:     maps.Clone(c.drains),
		now:        metav1.Now().Rfc3339Copy(),
	}
	for _, mirror := range kube.Cached[*v1alpha1.MonoKSConfig](c.mirrors) {
		f.mirrors[mirror.Name] = mirror
	}
	return f
}

func (c *controller) write(ctx context.Context, w write) (e pendingWrite, err error) {
	var written metav1.Object
	switch w.verb {
	case updateUpgrade:
		client := c.client.Upgrades(w.upgrade.Namespace)
		e = pendingWriteOf(c.upgrades, w.upgrade, client.Get)
		written, err = kube.Change(ctx, client, w.oldUpgrade, w.upgrade, "status")
	case updateNode:
		e = pendingWriteOf(c.nodes, w.node, c.client.Nodes().Get)
		written, err = kube.Change(ctx, c.client.Nodes(), w.oldNode, w.node)
	default:
		e = pendingWriteOf(c.progresses, w.progress, c.client.Progresses(w.progress.Namespace).Get)
		written, err = c.writeProgress(ctx, w)
	}
	c.metrics.wrote(err)
	if err != nil {
		return e, err
	}
	if written != nil {
		e.version = written.GetResourceVersion()
	}
	if w.event.reason != "" {
		c.record(ctx, w.upgrade, w.event)
	}
	return e, nil
}

func (c *controller) writeProgress(ctx context.Context, w write) (metav1.Object, error) {
	client := c.client.Progresses(w.progress.Namespace)
	switch w.verb {
	case createProgress:
		return client.Create(ctx, w.progress, metav1.CreateOptions{})
	case updateSpec:
		return kube.Change(ctx, client, w.oldProgress, w.progress)
	case updateStatus:
		return kube.Change(ctx, client, w.oldProgress, w.progress, "status")
	}
	if err := client.Delete(ctx, w.progress.Name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		return nil, err
	}
	return nil, nil // The garbage collector was quicker.
}

// record creates an Event. It only logs a failure, because the write that the event describes has already succeeded.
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
