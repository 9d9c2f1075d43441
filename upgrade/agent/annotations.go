package agent

import (
	"context"
	"maps"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/upgrade"
	"monok8s.io/monok8s/upgrade/turn"
)

// syncAnnotations writes the upgrade annotations to the Node. It writes once at the start, and then only changes.
func (a *Agent) syncAnnotations(ctx context.Context, upgrading bool, request string) error {
	want := kube.Annotations{turn.Upgrading: "", string(turn.Requested): request}
	if upgrading {
		want[turn.Upgrading] = "true"
	}
	// Check again every minute, because restoring a backup can bring back older annotations.
	if maps.Equal(want, a.annotations) && time.Since(a.annotatedAt) < time.Minute {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	a.annotatedAt = time.Now()
	if maps.Equal(want, a.annotations) {
		node, err := a.Client.Nodes().Get(ctx, a.Node, metav1.GetOptions{})
		if err != nil || node.Annotations[turn.Upgrading] == want[turn.Upgrading] {
			return nil // An unreachable API must not block the upgrade.
		}
	}
	a.annotations = nil
	err := a.Client.Annotate(ctx, a.Node, want)
	if err == nil {
		a.annotations = want
	}
	return err
}

// awaitTurn requests a turn for a queued manual upgrade, and begins the upgrade once the turn is granted.
func (a *Agent) awaitTurn(ctx context.Context, attempt upgrade.Attempt) error {
	request := turn.Request{Key: attempt.Order, Version: attempt.Version}
	request.Urgent = strings.HasPrefix(attempt.Order, backPrefix)
	if err := a.syncAnnotations(ctx, false, turn.Requested.Text(request)); err != nil {
		return err
	}
	call, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	node, err := a.Client.Nodes().Get(call, a.Node, metav1.GetOptions{})
	if err != nil {
		return err
	}
	next := attempt
	next.Reason = ""
	answer, _ := turn.Answered.Get(node)
	if _, asked := turn.Requested.Get(node); !asked {
		a.annotations = nil // The Node has been recreated.
	}
	switch mark, _ := turn.Marked.Get(node); {
	case answer.Key == attempt.Order && answer.Refused:
		next.Phase, next.Reason = upgrade.Failed, answer.Message
	case mark.Drained && (mark.For == attempt.Order || answer.Key == attempt.Order):
		if err := a.MayGoDown(call); err != nil {
			next.Reason = "waits because " + upgrade.ReasonOf(err)
			break
		}
		// This write fails with a conflict if the controller has just withdrawn the turn.
		begun := node.DeepCopy()
		begun.Annotations[turn.Upgrading], a.annotations = "true", nil
		if _, err := kube.Change(call, a.Client.Nodes(), node, begun); err != nil {
			return err
		}
		return a.begin(ctx, upgrade.Order{Key: attempt.Order, HealthTimeout: attempt.HealthTimeout()}, nil)
	case answer.Key == attempt.Order:
		next.Reason = "waits for its turn: " + answer.Message
	}
	if next == attempt {
		return nil
	}
	return a.Updater.Update(ctx, next)
}
