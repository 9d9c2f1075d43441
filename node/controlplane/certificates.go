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
	"monok8s.io/monok8s/status"
)

const taskCertificates = "the certificates"

// Certificates renews the node's certificates before they expire.
type Certificates struct {
	Host    *host.Host
	Cluster func() kubeadm.Cluster
	Lock    Lock

	lastErr error // of renew, which first the repair step calls, and after that only the task
	// bootedAt is when the machine booted, by the clock as it last stood.
	bootedAt time.Time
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
	c.clockWentBack()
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
		} else if back := c.clockWentBack(); back > 0 {
			_ = c.Host.Act(status.ClockWentBack, "clock", // Act reports its own failure.
				"the clock went back by %s, so the pods' tokens are replaced, and pods from that time start again", back)
			c.Host.Restart("a new kubelet asks for new tokens")
		} else if c.Cluster().Kubelet().ClientCertificateIsOutOfDate() {
			c.Host.Restart("the kubelet's certificate is out of date") // The repair step replaces it.
		} else if discarded, err := c.Cluster().Kubelet().DiscardEarlyCertificate(ctx); err != nil {
			return err
		} else if discarded {
			c.Host.Restart("the kubelet's certificate is not valid yet")
		}
		return c.lastErr
	})
}

// clockWentBack returns by how much the clock was set back since the last call, if that is more than the minute which
// the API server forgives.
func (c *Certificates) clockWentBack() time.Duration {
	before := c.bootedAt
	c.bootedAt = time.Now().Round(0).Add(-c.Host.Uptime())
	if back := before.Sub(c.bootedAt); back > time.Minute {
		return back.Round(time.Second)
	}
	return 0
}

// Expiries returns when each of the node's certificates ends, by its name.
func Expiries(root state.Root) map[string]time.Time {
	ends := map[string]time.Time{}
	for _, cert := range pki.Certificates(root) {
		ends[cert.Name()] = cert.NotAfter
	}
	return ends
}
