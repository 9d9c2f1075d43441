package workload

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
)

const (
	inventoryName    = "monok8s-manifests"
	inventoryKey     = "inventory.json"
	inventoryVersion = 1
	inventoryTimeout = time.Minute
)

// inventory lists every object that a release may have put in the cluster. An object is listed from before it is
// applied until it is deleted, so that no object is forgotten after a power cut.
type inventory struct {
	Version int `json:"version"`
	// Set is the digest of the manifests that Applied refers to.
	Set     string  `json:"set"`
	Objects []entry `json:"objects"`
	// Dropped are the objects that the set no longer has, and that have yet to be deleted.
	Dropped []kube.Ref `json:"dropped,omitempty"`
	// Trial is set while Set is on trial. A release that doesn't know the field applies its own set again.
	Trial *Trial `json:"trial,omitempty"`
	// Failure is why a later set than this one was undone.
	Failure *Failure `json:"failure,omitempty"`
}

type entry struct {
	kube.Ref
	Applied bool `json:"applied"`
}

// identity is the same for an object in every version of its API.
type identity struct{ groupKind, namespace, name string }

func identify(ref kube.Ref) identity {
	return identity{ref.GroupKind(), cmp.Or(ref.Namespace, metav1.NamespaceDefault), ref.Name}
}

// toward returns the inventory for objects, with an entry for each in their order.
func (old inventory) toward(objects []object) inventory {
	next, wanted := inventory{Version: inventoryVersion, Set: digestOf(objects)}, map[identity]bool{}
	for _, o := range objects {
		wanted[identify(o.Ref)] = true
	}
	applied := map[identity]bool{}
	var known []kube.Ref
	for _, e := range old.Objects {
		applied[identify(e.Ref)] = e.Applied && old.Set == next.Set
		known = append(known, e.Ref)
	}
	for _, o := range objects {
		next.Objects = append(next.Objects, entry{o.Ref, applied[identify(o.Ref)]})
	}
	for _, ref := range append(known, old.Dropped...) {
		if !wanted[identify(ref)] && !holdsData[ref.GroupKind()] {
			next.Dropped = append(next.Dropped, ref)
		}
	}
	return next
}

func digestOf(objects []object) string {
	hash := sha256.New()
	for _, o := range objects {
		hash.Write(o.JSON)
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil))
}

// has reports whether the inventory is that of the objects. Without a ConfigMap, it is that of none.
func (old inventory) has(objects []object) bool {
	return cmp.Or(old.Set, digestOf(nil)) == digestOf(objects)
}

// index returns where an object is in Objects, or -1.
func (old inventory) index(ref kube.Ref) int {
	return slices.IndexFunc(old.Objects, func(e entry) bool { return same(e.Ref, ref) })
}

func parseInventory(text string) (inventory, error) {
	var i inventory
	err := json.Unmarshal([]byte(text), &i)
	if i.Version > inventoryVersion {
		return i, fmt.Errorf("it has format %d, from a newer release than this one", i.Version)
	}
	if err != nil || i.Version < 1 {
		return i, fmt.Errorf("its %s is damaged", inventoryKey)
	}
	return i, nil
}

// record is the ConfigMap that stores the inventory.
type record struct {
	client    *kube.Client
	namespace string
	stored    *corev1.ConfigMap // nil if there is none
}

func (r *record) load(ctx context.Context) (inventory, error) {
	ctx, cancel := context.WithTimeout(ctx, inventoryTimeout)
	defer cancel()
	stored, err := r.client.ConfigMaps(r.namespace).Get(ctx, inventoryName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return inventory{}, nil
	}
	if err != nil {
		return inventory{}, fmt.Errorf("reading ConfigMap %s/%s: %w", r.namespace, inventoryName, err)
	}
	r.stored = stored
	i, err := parseInventory(stored.Data[inventoryKey])
	if err != nil {
		return i, fmt.Errorf("ConfigMap %s/%s: %w; delete it to apply all manifests again", r.namespace, inventoryName, err)
	}
	return i, nil
}

// save writes the inventory if it has changed. For an empty inventory it deletes the ConfigMap.
func (r *record) save(ctx context.Context, i inventory) error {
	ctx, cancel := context.WithTimeout(ctx, inventoryTimeout)
	defer cancel()
	text, err := json.Marshal(i)
	if err != nil {
		return err
	}
	configMaps, data := r.client.ConfigMaps(r.namespace), map[string]string{inventoryKey: string(text)}
	switch empty := len(i.Objects)+len(i.Dropped) == 0 && i.Trial == nil && i.Failure == nil; {
	case empty && r.stored == nil:
	case empty:
		r.stored, err = nil, configMaps.Delete(ctx, inventoryName, metav1.DeleteOptions{})
	case r.stored == nil:
		r.stored, err = configMaps.Create(ctx,
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: inventoryName}, Data: data}, metav1.CreateOptions{})
	case r.stored.Data[inventoryKey] != string(text):
		r.stored.Data = data
		r.stored, err = configMaps.Update(ctx, r.stored, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("writing ConfigMap %s/%s: %w", r.namespace, inventoryName, err)
	}
	return nil
}
