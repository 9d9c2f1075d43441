package agent

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/version"
	"monok8s.io/monok8s/upgrade"
)

var (
	// downloadRetry is for errors on this node, such as a failed write.
	downloadRetry = retry.Backoff{First: 5 * time.Second, Max: time.Minute, Attempts: 5}
	// serverRetry is for a server that doesn't deliver the file. It has no limit.
	serverRetry = retry.Backoff{First: 5 * time.Second, Max: 5 * time.Minute}
)

// keyOf returns the key of an object's order. The key changes with the object's UID, release and retry count, so that
// a recreated object or a corrected URL starts a new attempt.
func keyOf(p *v1alpha1.OSUpgradeProgress) string {
	r := p.Spec.Release
	text := fmt.Appendf(nil, "%q %q %q %q %q", p.UID, r.Version, r.URL, r.Checksum, r.IndexChecksum)
	if p.Spec.Retry != 0 {
		text = fmt.Appendf(text, " %d", p.Spec.Retry)
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(text))
}

func orderOf(p *v1alpha1.OSUpgradeProgress) (upgrade.Order, error) {
	release := p.Spec.Release
	order := upgrade.Order{
		Key: keyOf(p), Source: release.URL, Checksum: release.Checksum, IndexChecksum: release.IndexChecksum,
		AllowDowngrade: p.Spec.AllowDowngrade,
		Profile:        image.Profile(cmp.Or(p.Spec.FlashProfile, v1alpha1.FlashBalanced)),
		HealthTimeout:  upgrade.DefaultHealthTimeout, Retry: downloadRetry, OutlastsServer: true,
	}
	if p.Spec.HealthTimeout != nil {
		order.HealthTimeout = p.Spec.HealthTimeout.Duration
	}
	if u, err := url.Parse(release.URL); err != nil || (u.Scheme != "http" && u.Scheme != "https") {
		// A local path would be trusted as the user's own file, and would need no checksum.
		return order, errors.New("the release's url is not an http or https URL")
	}
	var err error
	order.Version, err = version.Parse(release.Version)
	return order, err
}

// pick returns the object to work on: the one whose attempt is in the journal, or else the oldest unfinished one.
func pick(all []*v1alpha1.OSUpgradeProgress, attempt upgrade.Attempt) *v1alpha1.OSUpgradeProgress {
	open := slices.DeleteFunc(slices.Clone(all), func(p *v1alpha1.OSUpgradeProgress) bool {
		return p.Spec.Release == nil || p.Status.Phase.Final() || p.DeletionTimestamp != nil
	})
	if len(open) == 0 {
		return nil
	}
	if i := slices.IndexFunc(open, func(p *v1alpha1.OSUpgradeProgress) bool { return keyOf(p) == attempt.Order }); i >= 0 {
		return open[i]
	}
	return slices.MinFunc(open, func(a, b *v1alpha1.OSUpgradeProgress) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID))
	})
}

// backPrefix turns an order's key into that of the way back from its release.
const backPrefix = "back-"

// sentBack returns the object that tells the node to leave its last release, if there is something to do about it: to
// set out, also after a crash in the middle of that, or to report that the way back has failed.
func sentBack(all []*v1alpha1.OSUpgradeProgress, attempt upgrade.Attempt) *v1alpha1.OSUpgradeProgress {
	for _, p := range all {
		if !p.Spec.GoBack || p.Spec.Release == nil || p.Status.FailureReason != "" || attempt.InProgress() {
			continue
		}
		if committed := attempt.Phase == upgrade.Committed; committed && attempt.Order == keyOf(p) ||
			!committed && attempt.Order == backPrefix+keyOf(p) {
			return p
		}
	}
	return nil
}
