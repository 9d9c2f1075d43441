package turn

import (
	"fmt"
	"strings"

	"monok8s.io/monok8s/api/v1alpha1"
)

// KeepsQuorum returns why etcd can't do without one member for a while, or nil.
// A cluster of one or two never can, and accepts that if the rest of it is well.
func KeepsQuorum(members []v1alpha1.EtcdMember, without string) error {
	voters, others := 0, 0
	var down []string
	for _, m := range members {
		if m.Learner {
			continue
		}
		if voters++; m.Name != without && m.Healthy {
			others++
		} else if m.Name != without {
			down = append(down, m.Name)
		}
	}
	if len(down) == 0 || others > voters/2 {
		return nil
	}
	return fmt.Errorf("etcd would have no quorum without it: of %d members, these are down: %s", voters, strings.Join(down, ", "))
}
