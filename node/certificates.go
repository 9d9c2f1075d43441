//go:build linux

package node

import (
	"context"
	"strings"
	"time"

	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/kubeadm/pki"
)

// renewCertificates holds nothing up if it fails: most are good for months more.
func (n *node) renewCertificates(ctx context.Context) (renewed bool) {
	names, err := n.cluster.Load().RenewCertificates(ctx, time.Now())
	_ = n.troubles.note("the certificates", err)
	if len(names) > 0 {
		n.say("      Renewed for a year: %s", strings.Join(names, ", "))
	}
	return len(names) > 0
}

// watchCertificates looks often, since the clock may jump by years when a server first answers.
// It must not wait for the API server, which is of no use after such a jump.
func (n *node) watchCertificates(ctx context.Context) error {
	n.background.Go(func() {
		for retry.Sleep(ctx, time.Minute) == nil {
			if n.upgradeUnderWay() {
				continue
			}
			n.controlPlane.Lock()
			renewed := n.renewCertificates(ctx)
			n.controlPlane.Unlock()
			if renewed {
				n.restart("its credentials are new")
			} else if end, has := expiries()["kubelet"]; has && time.Now().After(end) {
				n.restart("the kubelet's certificate has expired") // RepairFiles sees to that.
			}
		}
	})
	return nil
}

func expiries() map[string]time.Time {
	ends := map[string]time.Time{}
	for _, cert := range pki.Certificates("/") {
		ends[cert.Name()] = cert.NotAfter
	}
	return ends
}
