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

// resolve pins an upgrade's version and releases in its status. If that fails it returns an error, so that the task is
// retried and notices a corrected catalog.
func (c *controller) resolve(ctx context.Context, name cache.ObjectName) error {
	// Read the live object. A cached copy might lack the pinned version, and the catalog would be read twice.
	upgrade, err := c.client.Upgrades(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && pinned(upgrade) {
		return nil
	} else if err != nil {
		return err
	}
	source, request, readErr := c.readSource(ctx, upgrade)
	status := resolved(upgrade, source, request, readErr, metav1.Now())
	for _, w := range statusWrites(upgrade, status) {
		if _, err := c.write(ctx, w); err != nil {
			return err
		}
	}
	if source := upgrade.Spec.Catalog; status.Resolution == nil && source != nil && source.Inline == "" {
		return errors.New(status.Message)
	}
	return nil
}

// readSource returns an upgrade's catalog and the requested version. An error in the catalog itself is
// retry.Permanent.
func (c *controller) readSource(ctx context.Context, upgrade *v1alpha1.OSUpgrade) (source catalog.Catalog,
	request string, err error) {
	switch from := upgrade.Spec.Catalog; {
	case from == nil:
		source, err = catalogOfOne(upgrade.Spec)
		return source, "latest", retry.Permanent(err)
	case from.URL != "":
		source, err = catalog.Fetch(ctx, from.URL)
	case from.ConfigMapRef != "":
		var configMap *corev1.ConfigMap
		if configMap, err = c.client.ConfigMaps(upgrade.Namespace).Get(ctx, from.ConfigMapRef,
			metav1.GetOptions{}); err == nil {
			source, err = catalogIn(configMap)
		}
	default:
		source, err = parse("spec.catalog.inline", []byte(from.Inline))
	}
	return source, upgrade.Spec.Desired(), err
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
func resolved(upgrade *v1alpha1.OSUpgrade, source catalog.Catalog, request string, readErr error,
	now metav1.Time) v1alpha1.OSUpgradeStatus {
	status := v1alpha1.OSUpgradeStatus{Conditions: upgrade.Status.Conditions}
	finish := func(v verdict) v1alpha1.OSUpgradeStatus { return v.applyTo(status, upgrade.Generation, now) }
	if retry.IsPermanent(readErr) {
		return finish(verdict{v1alpha1.UpgradeRejected, reasonInvalidCatalog, readErr.Error()})
	} else if readErr != nil {
		return finish(verdict{
			v1alpha1.UpgradePending, reasonCatalogUnavailable, "can't read the catalog: " + readErr.Error(),
		})
	}
	target, err := source.Resolve(request)
	if err != nil {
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
