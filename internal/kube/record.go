package kube

import (
	"bytes"
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"monok8s.io/monok8s/internal/jsonfile"
)

// recordKey is the entry of a Record's ConfigMap.
const recordKey = "record.json"

// Record is a value that a cluster's nodes share, as JSON in a ConfigMap of kube-system. T has a field "format".
type Record[T any] struct {
	Name   string
	Format int
}

// In returns the value that a ConfigMap holds, or zero for nil.
func (r Record[T]) In(live *corev1.ConfigMap) (value T, err error) {
	if live != nil {
		err = jsonfile.Decode("the ConfigMap kube-system/"+r.Name, []byte(live.Data[recordKey]), r.Format, &value)
	}
	return value, err
}

// Get returns the value, or zero if the cluster has none.
func (r Record[T]) Get(ctx context.Context, c *Client) (value T, err error) {
	live, err := c.ConfigMaps(metav1.NamespaceSystem).Get(ctx, r.Name, metav1.GetOptions{})
	if err != nil {
		return value, ignoreNotFound(err)
	}
	return r.In(live)
}

// Edit changes the value, and writes it if it then differs. It calls edit again if another writer came between.
func (r Record[T]) Edit(ctx context.Context, c *Client, edit func(*T) error) error {
	configMaps := c.ConfigMaps(metav1.NamespaceSystem)
	isRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return retry.OnError(retry.DefaultBackoff, isRace, func() error {
		live, err := configMaps.Get(ctx, r.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			live = nil
		} else if err != nil {
			return err
		}
		value, err := r.In(live)
		if err != nil {
			return err
		}
		before, _ := json.Marshal(value) // A record is plain structs.
		if err := edit(&value); err != nil {
			return err
		}
		after, _ := json.Marshal(value) // As above.
		data := map[string]string{recordKey: string(after)}
		switch {
		case bytes.Equal(before, after):
		case live == nil:
			object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: r.Name}, Data: data}
			_, err = configMaps.Create(ctx, object, metav1.CreateOptions{})
		default:
			live.Data = data
			_, err = configMaps.Update(ctx, live, metav1.UpdateOptions{})
		}
		return err
	})
}
