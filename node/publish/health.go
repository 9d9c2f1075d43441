//go:build linux

package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/status"
)

// ConditionProblem is the Node condition that is True while `ctl status` lists a problem.
const ConditionProblem corev1.NodeConditionType = "MonoKSProblem"

// publishHealth keeps the Node's condition, and makes an event for each action and each new problem.
func (p *Publisher) publishHealth(ctx context.Context, report status.Report) error {
	ctx, cancel := context.WithTimeout(ctx, host.CallTimeout)
	defer cancel()
	err := p.publishActions(ctx)
	if report.Trial {
		return err // The release that a trial falls back on may not know the condition, and would never clear it.
	}
	return errors.Join(err, p.publishCondition(ctx, conditionOf(report)))
}

func (p *Publisher) publishActions(ctx context.Context) error {
	for _, action := range p.Host.Actions.Unpublished() {
		kind := corev1.EventTypeWarning
		if action.Reason == status.EtcdDefragmented || action.Reason == status.DNSRestarted {
			kind = corev1.EventTypeNormal
		}
		if err := p.createEvent(ctx, action.Time, kind, string(action.Reason), action.Message); err != nil {
			return err
		}
		if err := p.Host.Actions.MarkPublished(action); err != nil {
			return err
		}
	}
	return nil
}

func (p *Publisher) publishCondition(ctx context.Context, want corev1.NodeCondition) error {
	node, err := p.API.OwnNode(ctx)
	if err != nil {
		return err
	}
	next, old := node.DeepCopy(), corev1.NodeCondition{Status: corev1.ConditionFalse}
	next.Status.Conditions = slices.DeleteFunc(next.Status.Conditions, func(c corev1.NodeCondition) bool {
		if c.Type == ConditionProblem {
			old = c
		}
		return c.Type == ConditionProblem
	})
	if old.Status == want.Status && old.Reason == want.Reason && old.Message == want.Message {
		return nil
	}
	now := metav1.Now()
	want.LastHeartbeatTime, want.LastTransitionTime = now, now
	if old.Status == want.Status && !old.LastTransitionTime.IsZero() {
		want.LastTransitionTime = old.LastTransitionTime
	}
	// It goes first, because some tools take the last condition for Ready.
	next.Status.Conditions = slices.Insert(next.Status.Conditions, 0, want)
	if _, err := kube.Change(ctx, p.API.Own().Nodes(), node, next, "status"); err != nil {
		return err
	}
	switch {
	case want.Status == corev1.ConditionTrue && isNews(old, want):
		return p.createEvent(ctx, now.Time, corev1.EventTypeWarning, want.Reason, want.Message)
	case want.Status != old.Status:
		return p.createEvent(ctx, now.Time, corev1.EventTypeNormal, want.Reason, want.Message)
	}
	return nil
}

// isNews reports whether a condition has more to tell than the last. The text of a problem often changes at each retry.
func isNews(old, next corev1.NodeCondition) bool {
	return old.Reason != next.Reason || strings.Count(next.Message, "\n") > strings.Count(old.Message, "\n")
}

// conditionOf has a line for each problem.
func conditionOf(r status.Report) corev1.NodeCondition {
	if len(r.Problems) == 0 {
		return corev1.NodeCondition{
			Type: ConditionProblem, Status: corev1.ConditionFalse, Reason: "NoProblem", Message: "the node has no problem",
		}
	}
	condition := corev1.NodeCondition{Type: ConditionProblem, Status: corev1.ConditionTrue, Reason: string(status.Degraded)}
	if len(r.Faults) > 0 {
		area := string(r.Faults[0].Area)
		condition.Reason = strings.ToUpper(area[:1]) + area[1:] + "Fault"
	}
	var lines []string
	for _, problem := range r.Problems {
		lines = append(lines, status.Wrap(problem, 500, 1)...)
	}
	condition.Message = strings.Join(lines, "\n")
	return condition
}

// createEvent names the event after its time and reason, so that a second attempt makes no second event.
func (p *Publisher) createEvent(ctx context.Context, at time.Time, kind, reason, message string) error {
	node := p.API.NodeName()
	_, err := p.API.Own().Events(metav1.NamespaceDefault).Create(ctx, &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s.%x.%s", node, at.UnixNano(), strings.ToLower(reason))},
		// Like the kubelet's events, it has the name for a UID, so it outlives a Node that is deleted and made again.
		InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: node, UID: types.UID(node)},
		Type:           kind, Reason: reason, Message: message, Source: corev1.EventSource{Component: "monok8s", Host: node},
		FirstTimestamp: metav1.NewTime(at), LastTimestamp: metav1.NewTime(at), Count: 1,
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
