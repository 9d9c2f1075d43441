package rollout

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/upgrade/catalog"
)

const (
	catalogKey = "catalog.yaml"
	// maxPinned is the most releases in a status. It keeps the object well below the API server's size limit.
	maxPinned = 200
)

// reading is the result of an attempt to read an upgrade's source.
type reading struct {
	source catalog.Catalog
	// request is the version or the channel to look for.
	request, clusterID string
	// err is retry.Permanent if the catalog itself is at fault.
	err error
}

// resolve pins an upgrade's version and releases in its status. If that fails it returns an error, so that the task is
// retried and notices a corrected catalog.
func (c *controller) resolve(ctx context.Context, name cache.ObjectName) error {
	// Read the live object. A cached copy might lack the pinned version, and the catalog would be read twice.
	upgrade, err := c.client.Upgrades(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && pinned(upgrade) && upgrade.Spec.Follow == nil {
		c.remotes.Delete(name)
		return nil
	} else if err != nil {
		return err
	} else if upgrade.Spec.Follow != nil {
		return c.follow(ctx, upgrade)
	}
	status := resolved(upgrade, c.read(ctx, upgrade), metav1.Now())
	if err := c.writeStatus(ctx, upgrade, status); err != nil {
		return err
	}
	if source := upgrade.Spec.Catalog; status.Resolution == nil && source != nil && source.Inline == "" {
		return errors.New(status.Message)
	}
	return nil
}

func (c *controller) writeStatus(
	ctx context.Context, upgrade *v1alpha1.OSUpgrade, status v1alpha1.OSUpgradeStatus,
) error {
	for _, w := range statusWrites(upgrade, status) {
		if _, err := c.write(ctx, w); err != nil {
			return err
		}
	}
	return nil
}

func (c *controller) read(ctx context.Context, upgrade *v1alpha1.OSUpgrade) reading {
	r := reading{request: upgrade.Spec.Desired()}
	switch from := upgrade.Spec.Catalog; {
	case from == nil:
		source, err := catalogOfOne(upgrade.Spec)
		return reading{source: source, request: "latest", err: retry.Permanent(err)}
	case from.URL != "":
		r.source, r.err = c.fetch(ctx, upgrade)
	case from.ConfigMapRef != "":
		var configMap *corev1.ConfigMap
		configMap, r.err = c.client.ConfigMaps(upgrade.Namespace).Get(ctx, from.ConfigMapRef, metav1.GetOptions{})
		if r.err == nil {
			r.source, r.err = catalogIn(configMap)
		}
	default:
		r.source, r.err = parse("spec.catalog.inline", []byte(from.Inline))
	}
	if r.err == nil && len(r.source.Channels) > 0 {
		r.clusterID, r.err = c.clusterID(ctx)
	}
	return r
}

func (c *controller) fetch(ctx context.Context, upgrade *v1alpha1.OSUpgrade) (catalog.Catalog, error) {
	login, err := c.client.Login(ctx, upgrade.Namespace, upgrade.Spec.CredentialsSecretRef)
	if err != nil {
		return catalog.Catalog{}, err
	}
	name, url := cache.MetaObjectToName(upgrade), upgrade.Spec.Catalog.URL
	kept, _ := c.remotes.Load(name)
	remote, _ := kept.(*catalog.Remote)
	if remote == nil || remote.URL != url {
		remote = &catalog.Remote{URL: url}
		c.remotes.Store(name, remote)
	}
	return remote.Fetch(ctx, login)
}

// clusterID returns the UID of kube-system, which a restore keeps.
func (c *controller) clusterID(ctx context.Context) (string, error) {
	namespace, err := c.client.Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("reading the cluster's ID: %w", err)
	}
	return string(namespace.UID), nil
}

func catalogOfOne(spec v1alpha1.OSUpgradeSpec) (catalog.Catalog, error) {
	v, versionErr := version.Parse(spec.Desired())
	checksum, checksumErr := catalog.ParseChecksum(spec.Checksum)
	return catalog.Catalog{Images: []catalog.Image{{Version: v, URL: spec.ImageURL,
		Checksum: checksum}}}, errors.Join(versionErr, checksumErr)
}

func catalogIn(configMap *corev1.ConfigMap) (catalog.Catalog, error) {
	// kubectl puts a file that isn't UTF-8 under binaryData.
	files := map[string][]byte{}
	maps.Copy(files, configMap.BinaryData)
	for key, text := range configMap.Data {
		files[key] = []byte(text)
	}
	key, keys := catalogKey, slices.Sorted(maps.Keys(files))
	if len(keys) == 1 {
		key = keys[0]
	}
	data, ok := files[key]
	if !ok {
		return catalog.Catalog{}, retry.Permanent(fmt.Errorf("ConfigMap %s needs the key %s, or only one key; it has %q",
			configMap.Name, catalogKey, keys))
	}
	return parse("ConfigMap "+configMap.Name+", "+key, data)
}

func parse(name string, data []byte) (catalog.Catalog, error) {
	source, err := catalog.Parse(name, data)
	if err == nil {
		source, err = source.Absolute(nil)
	}
	return source, retry.Permanent(err)
}

// resolved returns an upgrade's status after an attempt to read its source.
func resolved(upgrade *v1alpha1.OSUpgrade, read reading, now metav1.Time) v1alpha1.OSUpgradeStatus {
	old, source, readErr := upgrade.Status, read.source, read.err
	status := v1alpha1.OSUpgradeStatus{
		Conditions: old.Conditions, FailedVersions: old.FailedVersions, PendingReports: old.PendingReports,
	}
	finish := func(v verdict) v1alpha1.OSUpgradeStatus { return v.applyTo(status, upgrade.Generation, now) }
	if retry.IsPermanent(readErr) {
		return finish(verdict{v1alpha1.UpgradeRejected, reasonInvalidCatalog, readErr.Error()})
	} else if readErr != nil {
		return finish(verdict{
			v1alpha1.UpgradePending, reasonCatalogUnavailable, "can't read the catalog: " + readErr.Error(),
		})
	}
	target, err := source.Resolve(read.request, read.clusterID)
	if err == nil && upgrade.Spec.Follow != nil && hasFailed(upgrade, target) {
		err = fmt.Errorf("%s has failed here; raise spec.retry to try it again", target)
	}
	if err != nil && upgrade.Spec.Follow != nil {
		return finish(verdict{v1alpha1.UpgradePending, reasonWaitingForChannel, err.Error()})
	} else if err != nil {
		return finish(verdict{v1alpha1.UpgradeRejected, reasonVersionUnavailable, err.Error()})
	}
	images := source.Toward(target).Images
	if len(images) > maxPinned {
		return finish(verdict{v1alpha1.UpgradeRejected, reasonInvalidCatalog,
			fmt.Sprintf("the catalog has %d releases on the way to %s, and the limit is %d; remove old minors or other boards",
				len(images), target, maxPinned)})
	}
	status.ResolvedVersion = target.String()
	status.Resolution = &v1alpha1.Resolution{Generation: upgrade.Generation, RequestHash: requestHash(upgrade.Spec)}
	for _, image := range images {
		status.Resolution.Releases = append(status.Resolution.Releases,
			v1alpha1.BoardRelease{Release: releaseOf(image), Board: image.Board, Blocked: image.Blocked})
	}
	if status.ResolvedVersion == upgrade.Status.ResolvedVersion {
		status.CompletedAt = upgrade.Status.CompletedAt
	}
	return finish(accepted(upgrade, target))
}

// requestHash is stored in the status, so it must never change. Otherwise a new controller would resolve every old
// upgrade again.
func requestHash(spec v1alpha1.OSUpgradeSpec) string {
	var from v1alpha1.CatalogSource
	if spec.Catalog != nil {
		from = *spec.Catalog
	}
	request := fmt.Appendf(nil, "%+q",
		[]string{spec.Desired(), spec.ImageURL, spec.Checksum, from.URL, from.Inline, from.ConfigMapRef})
	return fmt.Sprintf("%.16x", sha256.Sum256(request))
}

// pinned reports whether the status holds the resolution of the spec as it is now.
func pinned(upgrade *v1alpha1.OSUpgrade) bool {
	_, _, ok := pinnedCatalog(upgrade)
	return ok
}

// seen reports whether there has been an attempt to resolve the spec as it is now.
func seen(upgrade *v1alpha1.OSUpgrade) bool {
	return pinned(upgrade) || upgrade.Status.Resolution == nil && upgrade.Status.ObservedGeneration == upgrade.Generation
}

func pinnedCatalog(upgrade *v1alpha1.OSUpgrade) (source catalog.Catalog, target version.Version, ok bool) {
	resolution := upgrade.Status.Resolution
	target, err := version.Parse(upgrade.Status.ResolvedVersion)
	if err != nil || resolution == nil || resolution.RequestHash != requestHash(upgrade.Spec) {
		return source, target, false
	}
	for _, r := range resolution.Releases {
		v, err := version.Parse(r.Version)
		if err != nil {
			return source, target, false
		}
		source.Images = append(source.Images, catalog.Image{
			Version: v, URL: r.URL, Checksum: r.Checksum, IndexChecksum: r.IndexChecksum, Board: r.Board, Blocked: r.Blocked,
		})
	}
	return source, target, true
}

func releaseOf(image catalog.Image) v1alpha1.Release {
	return v1alpha1.Release{
		Version: image.Version.String(), URL: image.URL, Checksum: image.Checksum, IndexChecksum: image.IndexChecksum,
	}
}
