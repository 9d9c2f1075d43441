//go:build linux

package kubeapi

import (
	"fmt"

	"monok8s.io/monok8s/internal/kube"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/status"
)

// ExplainRule turns the refusal of an admission policy or a webhook into a fault, and leaves any other error. what names
// the thing that is refused, and who the users or groups that ask for it.
func ExplainRule(err error, what, who string) error {
	if !kube.RefusedByRule(err) {
		return err
	}
	return status.Fault{
		Area: status.AreaCluster, Detail: fmt.Sprintf("a rule in the cluster refuses %s: %s", what, err),
		Advice: "exempt " + who + " from that policy or webhook, or delete it",
	}
}

// ReportElection returns an election.Candidate's Report, which puts its refused writes in the node's status. work names
// what the leader does, and user is who writes the Lease.
func ReportElection(h *host.Host, work, user string) func(error) {
	return func(err error) {
		h.Tasks.Report("the Lease of "+work, ExplainRule(err, "this node the Lease of "+work, "the user "+user))
	}
}
