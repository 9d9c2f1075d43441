package workload

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
)

// undoKey is the key of the manifest in a Secret that restores one object. The object may itself be a Secret.
const undoPrefix, undoKey = "monok8s-undo-", "manifest.json"

func (r *run) undoSecret(of kube.Ref) kube.Ref {
	id := identify(of)
	hash := sha256.Sum256([]byte(id.groupKind + " " + id.namespace + " " + id.name))
	name := fmt.Sprintf("%s%.10x", undoPrefix, hash)
	return kube.Ref{APIVersion: "v1", Kind: "Secret", Namespace: r.namespace, Name: name}
}

func isUndoSecret(ref kube.Ref) bool {
	return ref.Kind == "Secret" && strings.HasPrefix(ref.Name, undoPrefix)
}

// saveUndo stores manifests in Secrets. It first lists those among the inventory's dropped objects, which it returns,
// so that whichever release runs after the trial deletes them.
func (r *run) saveUndo(ctx context.Context, manifests []kube.Object) (dropped []kube.Ref, err error) {
	listed := r.old
	listed.Version, listed.Dropped = inventoryVersion, slices.Clone(listed.Dropped)
	for _, o := range manifests {
		if ref := r.undoSecret(o.Ref); !includes(listed.Dropped, ref) {
			listed.Dropped = append(listed.Dropped, ref)
		}
	}
	if err := r.save(ctx, listed); err != nil {
		return nil, err
	}
	for _, o := range manifests {
		ref := r.undoSecret(o.Ref)
		text, err := json.Marshal(corev1.Secret{
			TypeMeta:   metav1.TypeMeta{APIVersion: ref.APIVersion, Kind: ref.Kind},
			ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name}, Data: map[string][]byte{undoKey: o.JSON},
		})
		if err == nil {
			err = put(ctx, r.client, kube.Object{Ref: ref, JSON: text})
		}
		if err != nil {
			return nil, fmt.Errorf("saving how %s is now: %w", o.Ref, err)
		}
	}
	return listed.Dropped, nil
}

// Undo ends the trial of the manifests, if it has begun, and records why. It is for a release that stays on the nodes.
func (m Manifests) Undo(ctx context.Context, failure Failure) error {
	r, err := m.start(ctx)
	if err != nil {
		return err
	}
	if r.old.Trial == nil && r.old.has(r.objects) {
		return errors.New("another control plane has applied the manifests for good")
	} else if r.old.Trial == nil {
		r.old.Version, r.old.Failure = inventoryVersion, &failure
		return r.save(ctx, r.old)
	}
	r.old.Trial.Failure = &failure
	if err := r.save(ctx, r.old); err != nil {
		return err
	}
	return r.undo(ctx)
}

// undoOthers undoes a trial of other manifests, and finishes any undo that was cut short.
func (r *run) undoOthers(ctx context.Context) error {
	if trial := r.old.Trial; trial == nil || trial.Failure == nil && r.old.has(r.objects) {
		return nil
	}
	return r.undo(ctx)
}

// undo may be repeated until it has saved the previous inventory, which it does last.
func (r *run) undo(ctx context.Context) error {
	trial, previous := r.old.Trial, r.old.Trial.Previous
	slog.Info("undoing the trial of a release's manifests", "set", r.old.Set)
	// An added object may hold a port that an old one needs, or be a webhook that would refuse the rest.
	var errs []error
	for _, ref := range slices.Backward(trial.Added) {
		if holdsData[ref.GroupKind()] {
			continue
		}
		if err := prune(ctx, r.client, ref, nil); err != nil {
			errs = append(errs, fmt.Errorf("deleting %s: %w", ref, err))
		}
	}
	for _, ref := range slices.Concat(trial.Changed, trial.Stopped) {
		err := r.restore(ctx, ref)
		if i := previous.index(ref); refusesAField(err) && i >= 0 {
			// The change was one-way. The old release's Apply reports that, and so does the failure if that release is gone.
			previous.Objects[i].Applied = false
			if trial.Failure != nil {
				trial.Failure.Reason = fmt.Sprintf("%s can't be restored; %s", ref, trial.Failure.Reason)
			}
		} else if err != nil {
			errs = append(errs, fmt.Errorf("restoring %s: %w", ref, err))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("undoing the manifests of a failed release: %w", err)
	}
	if err := r.restart(ctx, *trial, "the undo of "+r.old.Set); err != nil {
		return err
	}
	for _, ref := range slices.Concat(trial.Changed, trial.Restarted) {
		if ref.GroupKind() != "StatefulSet.apps" {
			continue
		}
		if err := r.unstick(ctx, ref); err != nil {
			return err
		}
	}
	previous.Version, previous.Failure = inventoryVersion, trial.Failure
	if err := r.save(ctx, previous); err != nil {
		return err
	}
	var err error
	previous.Dropped, err = r.pruneAll(ctx, previous.Dropped)
	if err != nil {
		slog.Warn("an object waits for the next manifests to be deleted", "cause", err)
	}
	r.old = previous
	return r.save(ctx, previous)
}

// restore leaves an object that someone has deleted since, or whose Secret they have.
func (r *run) restore(ctx context.Context, ref kube.Ref) error {
	secret, secretErr := kube.Read[corev1.Secret](ctx, r.client, r.undoSecret(ref))
	live, liveErr := r.client.Metadata(ctx, ref)
	if secret == nil || live == nil {
		return errors.Join(secretErr, liveErr)
	}
	return put(ctx, r.client, kube.Object{Ref: ref, JSON: secret.Data[undoKey]})
}
