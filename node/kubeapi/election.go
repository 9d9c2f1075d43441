//go:build linux

package kubeapi

import (
	"fmt"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/status"
)

// ReportElection returns an election.Candidate's Report, which puts its refused writes in the node's status. work names
// what the leader does, and user is who writes the Lease.
func ReportElection(h *host.Host, work, user string) func(error) {
	return func(err error) {
		if kube.RefusedByRule(err) {
			err = status.Fault{
				Area:   status.AreaCluster,
				Detail: fmt.Sprintf("a rule in the cluster refuses this node the Lease of %s: %s", work, err),
				Advice: "exempt the user " + user + " from that policy or webhook, or delete it",
			}
		}
		h.Tasks.Report("the Lease of "+work, err)
	}
}
