package kube

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// ListWatcher is any of Client's typed clients.
type ListWatcher[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// NewInformer returns an informer, not yet running, for the objects of
// example's type that match fieldSelector. An empty selector matches all.
func NewInformer[List runtime.Object](client ListWatcher[List], example runtime.Object,
	fieldSelector string) cache.SharedIndexInformer {
	informer := cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.FieldSelector = fieldSelector
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = fieldSelector
			return client.Watch(ctx, options)
		},
	}, example, 0, cache.Indexers{})
	_ = informer.SetTransform(func(object any) (any, error) { // It fails only on a running informer.
		if meta, ok := object.(metav1.Object); ok {
			meta.SetManagedFields(nil) // They take half of a small object's memory.
		}
		return object, nil
	})
	return informer
}

// Cached returns all of an informer's objects, in no order. The objects are the
// cache's own: copy one before changing it.
func Cached[T runtime.Object](informer cache.SharedIndexInformer) []T {
	var objects []T
	for _, object := range informer.GetStore().List() {
		objects = append(objects, object.(T))
	}
	return objects
}

// Lookup returns the object that an informer holds under a name, if any.
func Lookup[T runtime.Object](informer cache.SharedIndexInformer, namespace, name string) (T, bool) {
	// An informer's store is a map, and its error is always nil.
	object, _, _ := informer.GetStore().GetByKey(cache.NewObjectName(namespace, name).String())
	typed, ok := object.(T)
	return typed, ok
}

// Changes returns a channel that is ready whenever the objects of an informer have
// changed since the last receive.
func Changes(informers ...cache.SharedIndexInformer) (<-chan struct{}, error) {
	changed := make(chan struct{}, 1)
	notify := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	for _, informer := range informers {
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc:    notify,
			UpdateFunc: func(_, after any) { notify(after) },
			DeleteFunc: notify,
		})
		if err != nil {
			return nil, err
		}
	}
	return changed, nil
}

// Trim makes an informer that isn't running yet call trim on each object before it stores it, to save memory.
func Trim[T runtime.Object](informer cache.SharedIndexInformer, trim func(T)) cache.SharedIndexInformer {
	_ = informer.SetTransform(func(object any) (any, error) { // It fails only on a running informer.
		if typed, ok := object.(T); ok {
			trim(typed)
		}
		return object, nil
	})
	return informer
}

// HaveSynced reports whether each informer has listed its objects.
func HaveSynced(informers ...cache.SharedIndexInformer) bool {
	return !slices.ContainsFunc(informers, func(informer cache.SharedIndexInformer) bool { return !informer.HasSynced() })
}

// ByName orders objects by their namespaces and names.
func ByName[T metav1.Object](a, b T) int {
	return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
}

// OldestFirst orders objects by their creation, and then by name.
func OldestFirst[T metav1.Object](a, b T) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), ByName(a, b))
}
