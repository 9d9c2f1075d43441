package upgrade

import (
	"context"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/upgrade/turn"
)

// Queue leaves the release that was staged for an order by hand to the Agent,
// which begins with it once the cluster gives the node a turn.
func (u Updater) Queue(ctx context.Context, order Order) error {
	return u.withStaged(ctx, order, false, func(attempt Attempt) error {
		attempt.Queued = true
		return u.journal().Save(attempt)
	})
}

// tell keeps the node's own word on its Node. It writes once at the start, and then only what is new.
func (a *Agent) tell(ctx context.Context, upgrading bool, request string) error {
	word := kube.Annotations{turn.Upgrading: "", string(turn.Requested): request}
	if upgrading {
		word[turn.Upgrading] = "true"
	}
	// A restore can bring back an earlier word.
	if maps.Equal(word, a.told) && time.Since(a.toldAt) < time.Minute {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, apiTimeout)
	defer cancel()
	if a.toldAt = time.Now(); maps.Equal(word, a.told) {
		node, err := a.Client.Nodes().Get(ctx, a.Node, metav1.GetOptions{})
		if err != nil || node.Annotations[turn.Upgrading] == word[turn.Upgrading] {
			return nil // An API that is down holds nothing up.
		}
	}
	a.told = nil
	err := a.Client.Annotate(ctx, a.Node, word)
	if err == nil {
		a.told = word
	}
	return err
}

// awaitTurn takes a queued upgrade one step on.
func (a *Agent) awaitTurn(ctx context.Context, attempt Attempt) error {
	if err := a.tell(ctx, false, turn.Requested.Text(turn.Request{Key: attempt.Order, Version: attempt.Version})); err != nil {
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
		a.told = nil // The Node has been made anew.
	}
	switch mark, _ := turn.Marked.Get(node); {
	case answer.Key == attempt.Order && answer.Refused:
		next.Phase, next.Reason = Failed, answer.Message
	case mark.Drained && (mark.For == attempt.Order || answer.Key == attempt.Order):
		if err := a.MayGoDown(call); err != nil {
			next.Reason = "waits, as " + reasonOf(err)
			break
		}
		// This conflicts with the controller's taking the turn back.
		begun := node.DeepCopy()
		begun.Annotations[turn.Upgrading], a.told = "true", nil
		if _, err := kube.Change(call, a.Client.Nodes(), node, begun); err != nil {
			return err
		}
		return a.begin(ctx, Order{Key: attempt.Order, HealthTimeout: attempt.healthTimeout()})
	case answer.Key == attempt.Order:
		next.Reason = "waits for its turn: " + answer.Message
	}
	if next == attempt {
		return nil
	}
	return a.Updater.save(ctx, next)
}
