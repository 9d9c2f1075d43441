//go:build linux

package storage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/internal/testkit/fakeapi"
)

// site is a cluster of one node on a fake API. The test plays Kubernetes' own controller.
type site struct {
	t      *testing.T
	api    *fakeapi.Server
	client *kube.Client
	node   *corev1.Node
	root   string
	limits map[string]int64
}

func newSite(t *testing.T) *site {
	api := fakeapi.New()
	s := &site{t: t, api: api, client: api.Client(), node: new(corev1.Node), root: t.TempDir(), limits: map[string]int64{}}
	s.node.Name = "box"
	require.NoError(t, SyncClass(t.Context(), s.client, true))
	return s
}

func pointers[T any](items []T) (all []*T) {
	for i := range items {
		all = append(all, &items[i])
	}
	return all
}

func (s *site) volumes() []*corev1.PersistentVolume {
	list, err := s.client.Volumes().List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	return pointers(list.Items)
}

func (s *site) claims() []*corev1.PersistentVolumeClaim {
	list, err := s.client.Claims("").List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	return pointers(list.Items)
}

// settle lets the control plane and the node take turns, and returns their last errors.
func (s *site) settle() (err error) {
	folderOn := func(context.Context, string) (string, error) { return "/var/volumes", nil }
	provisioner := Provisioner{Client: s.client, FolderOn: folderOn}
	folders := Folders{Root: s.root, Limit: func(dir string, size int64) error {
		s.limits[strings.TrimSuffix(dir, ".new")] = size
		return nil
	}}
	for range 3 {
		err = provisioner.Sync(s.t.Context(), s.claims(), s.volumes(), []*corev1.Node{s.node})
		outcome := folders.Sync(s.volumes())
		s.node.Annotations, err = map[string]string{NodeAnnotation: outcome.Report.Text()}, errors.Join(err, outcome.Err)
	}
	return err
}

func newClaim() *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{
		Namespace: "shop", Name: "db", Annotations: map[string]string{wantsProvisioner: ProvisionerName, selectedNode: "box"},
	}}
	claim.Spec.StorageClassName, claim.Spec.Resources.Requests = new(ClassName), storageOf(resource.MustParse("1Mi"))
	return claim
}

// bind returns the folder of a new claim, with a file in it.
func (s *site) bind() (folder string) {
	s.api.Put(newClaim())
	require.NoError(s.t, s.settle())
	claim := s.claims()[0]
	claim.Spec.VolumeName, claim.Status.Phase = s.volumes()[0].Name, corev1.ClaimBound
	s.api.Put(claim)
	s.editVolume(func(v *corev1.PersistentVolume) { v.Status.Phase = corev1.VolumeBound })
	folder = filepath.Join(s.root, "/var/volumes", claim.Spec.VolumeName)
	require.NoError(s.t, os.WriteFile(folder+"/orders", nil, 0o600))
	return folder
}

func (s *site) editVolume(edit func(*corev1.PersistentVolume)) {
	volume := s.volumes()[0]
	edit(volume)
	s.api.Put(volume)
}

func (s *site) release() {
	require.NoError(s.t, s.client.Claims("shop").Delete(s.t.Context(), "db", metav1.DeleteOptions{}))
	s.editVolume(func(v *corev1.PersistentVolume) { v.Status.Phase = corev1.VolumeReleased })
	require.NoError(s.t, s.settle())
}

func TestAClaimGetsAFolderGrowsAndIsDeleted(t *testing.T) {
	s := newSite(t)
	folder := s.bind()
	assert.Equal(t, "box", kube.OnlyNodeOf(s.volumes()[0]))
	assert.EqualValues(t, 1<<20, s.limits[folder])
	assert.Empty(t, s.node.Annotations[NodeAnnotation], "the volume's own annotation has replaced the report")

	claim := s.claims()[0]
	claim.Spec.Resources.Requests = storageOf(resource.MustParse("2Mi"))
	s.api.Put(claim)
	require.NoError(t, s.settle())
	assert.EqualValues(t, 2<<20, s.limits[folder])
	assert.Equal(t, "2Mi", s.claims()[0].Status.Capacity.Storage().String())

	s.release()
	assert.NoDirExists(t, folder)
	assert.Empty(t, s.volumes())
}

func TestDataIsDeletedOnlyWhenItsVolumeSaysSo(t *testing.T) {
	s := newSite(t)
	folder := s.bind()
	s.editVolume(func(v *corev1.PersistentVolume) { v.DeletionTimestamp = new(metav1.Now()) })
	require.NoError(t, s.settle())
	assert.Equal(t, []string{finalizer}, s.volumes()[0].Finalizers, "it is still bound")

	s.editVolume(func(v *corev1.PersistentVolume) {
		v.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	})
	s.release()
	assert.Empty(t, s.volumes()[0].Finalizers)
	assert.FileExists(t, folder+"/orders")

	for _, path := range []string{"/var", "/etc/" + filepath.Base(folder), "/var/../etc/" + filepath.Base(folder)} {
		s.editVolume(func(v *corev1.PersistentVolume) {
			v.Spec.Local.Path, v.Spec.PersistentVolumeReclaimPolicy = path, corev1.PersistentVolumeReclaimDelete
		})
		assert.ErrorContains(t, s.settle(), "its path")
	}
	require.NoError(t, s.client.Volumes().Delete(t.Context(), filepath.Base(folder), metav1.DeleteOptions{}))
	require.NoError(t, s.settle())
	assert.FileExists(t, folder+"/orders", "as after the restore of an older etcd")
}

func TestALostFolderIsNeverReplacedByAnEmptyOneUnasked(t *testing.T) {
	s := newSite(t)
	folder := s.bind()
	require.NoError(t, os.RemoveAll(folder))
	assert.ErrorContains(t, s.settle(), "of the claim shop/db: its folder /var/volumes/")
	assert.NoDirExists(t, folder)

	s.editVolume(func(v *corev1.PersistentVolume) { delete(v.Annotations, created) })
	require.NoError(t, s.settle())
	assert.DirExists(t, folder)
}

func TestAClaimThatAFolderCanNotSatisfyIsToldWhy(t *testing.T) {
	for want, change := range map[string]func(*corev1.PersistentVolumeClaim){
		"can't be Block":       func(c *corev1.PersistentVolumeClaim) { c.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) },
		"a dataSource":         func(c *corev1.PersistentVolumeClaim) { c.Spec.DataSource = new(corev1.TypedLocalObjectReference) },
		"WaitForFirstConsumer": func(c *corev1.PersistentVolumeClaim) { delete(c.Annotations, selectedNode) },
	} {
		s, claim := newSite(t), newClaim()
		change(claim)
		s.api.Put(claim)
		assert.ErrorContains(t, s.settle(), want)
		assert.Empty(t, s.volumes())
		events, err := s.client.Events("shop").List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		require.Len(t, events.Items, 1)
		assert.Contains(t, events.Items[0].Message, want)
	}
}

func TestTheClassIsTheDefaultOnlyWhileNoOtherIs(t *testing.T) {
	s, ctx := newSite(t), t.Context()
	sync := func(wanted bool) *kube.StorageClass {
		require.NoError(t, SyncClass(ctx, s.client, wanted))
		classes, err := ReadClasses(ctx, s.client)
		require.NoError(t, err)
		return classes.Local
	}
	own := func(name, isDefaultValue string) {
		require.NoError(t, s.client.Apply(ctx, fmt.Appendf(nil, `{apiVersion: storage.k8s.io/v1, kind: StorageClass,
  metadata: {name: %s, annotations: {%s: %q}}, provisioner: example.com/own}`, name, isDefault, isDefaultValue)))
	}
	assert.Equal(t, "true", sync(true).Annotations[isDefault])
	own("fast", "true")
	assert.Empty(t, sync(true).Annotations)
	own("fast", "false")
	assert.Equal(t, "true", sync(true).Annotations[isDefault])
	assert.Nil(t, sync(false))

	own(ClassName, "false")
	assert.Equal(t, "example.com/own", sync(true).Provisioner)
	assert.NotNil(t, sync(false))
}

func TestAClaimThatIsLargerThanItsDiskCanNotFillIt(t *testing.T) {
	assert.EqualValues(t, 7300, roomFor(1000, 7020, 10000))
	assert.EqualValues(t, 7300, roomFor(8000, 20, 10000), "the folder's own growth changes nothing")
	assert.Positive(t, roomFor(0, 0, 10000), "a limit of 0 would be none")
}
