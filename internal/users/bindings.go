package users

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm/keys"
)

const (
	adminBinding = "monok8s:admins"
	// A viewer has Kubernetes' role view, and viewerRole for what that lacks.
	viewBinding, viewerRole = "monok8s:viewers", "monok8s:viewer"
)

const roleManifest = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "` + viewerRole + `"}
rules:
  - {apiGroups: [monok8s.io], resources: [monoksconfigs, osupgrades, osupgradeprogresses], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes, persistentvolumes], verbs: [get, list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get, list, watch]}
`

// An older kubeadm puts the API server's certificate for the kubelets in the shared group.
const kubeletClientManifest = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "monok8s:apiserver-kubelet-client"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kubelet-api-admin"}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: ` + kubeletClient + `}]
`

// SharedBinding gives the Shared credentials their rights in the API.
var SharedBinding = bindingRef(keys.Admin.Organization[0])

// These have the fields of a ClusterRoleBinding that are read.
type (
	binding struct{ Subjects []subject }
	subject struct{ Name string }
)

func bindingRef(name string) kube.Ref {
	return kube.Ref{APIVersion: "rbac.authorization.k8s.io/v1", Kind: "ClusterRoleBinding", Name: name}
}

func (l List) binding(name, clusterRole string, role Role) string {
	var subjects []string
	for _, c := range l.Credentials {
		if c.Role == role && !c.Revoked {
			subjects = append(subjects, fmt.Sprintf("{apiGroup: rbac.authorization.k8s.io, kind: Group, name: %q}", c.group()))
		}
	}
	return fmt.Sprintf(`---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %q}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %q}
subjects: [%s]
`, name, clusterRole, strings.Join(subjects, ", "))
}

// Bind gives the credentials that are not revoked their rights in the API, and takes them from all others.
func (l List) Bind(ctx context.Context, admin *kube.Client) error {
	err := admin.Apply(ctx, []byte(roleManifest+l.binding(adminBinding, "cluster-admin", Admin)+
		l.binding(viewBinding, "view", View)+l.binding(viewerRole, viewerRole, View)))
	if err != nil || !l.Retired {
		return err
	}
	if err := admin.Apply(ctx, []byte(kubeletClientManifest)); err != nil {
		return err
	}
	return admin.DeleteAll(ctx, []kube.Object{{Ref: SharedBinding}})
}

// awaitBindings waits until a control plane has given some credentials their rights, or has taken them.
func awaitBindings(ctx context.Context, admin *kube.Client, credentials ...Credential) error {
	return await(ctx, func() (bool, error) {
		for _, c := range credentials {
			name := adminBinding
			if c.Role == View {
				name = viewerRole
			}
			live, err := kube.Read[binding](ctx, admin, bindingRef(name))
			isOwn := func(s subject) bool { return s.Name == c.group() }
			if isBound := live != nil && slices.ContainsFunc(live.Subjects, isOwn); err != nil || isBound == c.Revoked {
				return false, err
			}
		}
		return true, nil
	})
}

func await(ctx context.Context, done func() (bool, error)) error {
	return retry.Every(200*time.Millisecond).Do(ctx, func() error {
		switch isDone, err := done(); {
		case apierrors.IsForbidden(err):
			return retry.Permanent(err)
		case err == nil && !isDone:
			return errors.New("no control plane has acted on the change; see `ctl status` there, " +
				"and upgrade one whose release is older")
		default:
			return err
		}
	})
}
