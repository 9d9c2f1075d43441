package storage

import (
	"context"
	"fmt"

	"monok8s.io/monok8s/internal/kube"
)

const isDefault = "storageclass.kubernetes.io/is-default-class"

var classRef = kube.Ref{APIVersion: "storage.k8s.io/v1", Kind: "StorageClass", Name: ClassName}

const classManifest = `
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: ` + ClassName + `}
provisioner: ` + ProvisionerName + `
volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: Delete
allowVolumeExpansion: true
`

// Classes are a cluster's StorageClasses, as far as they matter to the built-in one.
type Classes struct {
	// Local is the class named ClassName, if there is one.
	Local *kube.StorageClass
	// OtherDefault is the name of another class that is the default.
	OtherDefault string
}

// ReadClasses lists them.
func ReadClasses(ctx context.Context, client *kube.Client) (c Classes, err error) {
	all, err := client.StorageClasses(ctx)
	for i, class := range all {
		if class.Name == ClassName {
			c.Local = &all[i]
		} else if class.Annotations[isDefault] == "true" {
			c.OtherDefault = class.Name
		}
	}
	return c, err
}

// NameIsTaken reports whether the user has a class of the built-in one's name.
func (c Classes) NameIsTaken() bool { return c.Local != nil && c.Local.Provisioner != ProvisionerName }

// SyncClass makes the built-in class exist or not. It is the default while no other is, unless an admin has set its
// annotation to false.
func SyncClass(ctx context.Context, client *kube.Client, wanted bool) error {
	classes, err := ReadClasses(ctx, client)
	switch {
	case err != nil || classes.NameIsTaken() || classes.Local == nil && !wanted:
		return err
	case !wanted:
		return client.Delete(ctx, classRef, classes.Local.UID)
	case classes.Local == nil:
		if err := client.Apply(ctx, []byte(classManifest)); err != nil {
			return err
		}
		classes.Local = new(kube.StorageClass)
	}
	annotate := func(value string) error {
		return client.MergePatch(ctx, classRef, fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %s}}}`, isDefault, value))
	}
	switch now := classes.Local.Annotations[isDefault]; {
	case now == "" && classes.OtherDefault == "":
		return annotate(`"true"`)
	case now == "true" && classes.OtherDefault != "":
		return annotate("null")
	}
	return nil
}
