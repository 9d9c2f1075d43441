//go:build linux

package controlplane

import (
	"context"
	"strings"
	"time"

	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm"
	"monok8s.io/monok8s/kubeadm/pki"
	"monok8s.io/monok8s/kubeadm/state"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
)

const taskCertificates = "the certificates"

// Certificates renews the node's certificates before they expire.
type Certificates struct {
	Host    *host.Host
	Cluster func() kubeadm.Cluster
	Lock    Lock

	lastErr error // of renew, which first the repair step calls, and after that only the task
}

// renew holds nothing up if it fails, since most certificates are good for months more.
func (c *Certificates) renew(ctx context.Context) (renewed bool) {
	names, err := c.Cluster().RenewCertificates(ctx, time.Now())
	c.lastErr = err
	c.Host.Tasks.Report(taskCertificates, err)
	if len(names) > 0 {
		c.Host.Detail("Renewed for a year: %s", strings.Join(names, ", "))
	}
	return len(names) > 0
}

// Watch is the step that starts checking them every minute. The clock may jump by years when an NTP server first
// answers. The API server is of no use after such a jump, so this must not wait for it.
func (c *Certificates) Watch(context.Context) error {
	c.Host.Tasks.StartLoop(tasks.Loop{
		Name: taskCertificates, Run: c.check, Every: time.Minute, Retry: retry.Every(time.Minute), Failed: c.lastErr,
	})
	return nil
}

func (c *Certificates) check(ctx context.Context) error {
	if c.Host.UpgradeUnderWay() {
		return c.lastErr
	}
	return c.Lock.Do(ctx, func() error {
		if c.renew(ctx) {
			c.Host.Restart("its credentials are new")
		} else if end, has := Expiries(c.Host.State())["kubelet"]; has && time.Now().After(end) {
			c.Host.Restart("the kubelet's certificate has expired") // The repair step replaces it.
		}
		return c.lastErr
	})
}

// Expiries returns when each of the node's certificates ends, by its name.
func Expiries(root state.Root) map[string]time.Time {
	ends := map[string]time.Time{}
	for _, cert := range pki.Certificates(root) {
		ends[cert.Name()] = cert.NotAfter
	}
	return ends
}
