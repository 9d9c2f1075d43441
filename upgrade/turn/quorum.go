package turn

import (
	"fmt"
	"strings"

	"monok8s.io/monok8s/api/v1alpha1"
)

// KeepsQuorum returns an error if etcd would lose its quorum while one member is down. A cluster of one or two members
// always does, so it passes if its other members are healthy.
func KeepsQuorum(members []v1alpha1.EtcdMember, without string) error {
	voters, others := 0, 0
	var down []string
	for _, m := range members {
		if m.Learner {
			continue
		}
		voters++
		if m.Name != without && m.Healthy {
			others++
		} else if m.Name != without {
			down = append(down, m.Name)
		}
	}
	if len(down) == 0 || others > voters/2 {
		return nil
	}
	return fmt.Errorf("etcd would have no quorum without it: of %d members, these are down: %s",
		voters, strings.Join(down, ", "))
}
