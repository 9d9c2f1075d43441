package status

import "fmt"

// Area is a part of a node that can have a fault. It is also the name of a check of `ctl doctor`.
type Area string

// The areas.
const (
	AreaDisk         Area = "disk"
	AreaMemory       Area = "memory"
	AreaLink         Area = "link"
	AreaAddress      Area = "address"
	AreaGateway      Area = "gateway"
	AreaServices     Area = "services"
	AreaCertificates Area = "certificates"
	AreaEtcd         Area = "etcd"
	AreaAPI          Area = "api"
	AreaPods         Area = "pods"
	AreaStorage      Area = "storage"
	AreaBalancer     Area = "balancer"
	AreaPolicy       Area = "policy"
	AreaMetrics      Area = "metrics"
	AreaBackup       Area = "backup"
	AreaCluster      Area = "cluster"
	AreaUpgrade      Area = "upgrade"
)

// Areas lists them all.
var Areas = []Area{
	AreaDisk, AreaMemory, AreaLink, AreaAddress, AreaGateway, AreaServices, AreaCertificates, AreaEtcd, AreaAPI, AreaPods,
	AreaStorage, AreaBalancer, AreaPolicy, AreaMetrics, AreaBackup, AreaCluster, AreaUpgrade,
}

// Fault is a problem whose cause the agent knows. As an error of background work, it also reaches `ctl doctor` and the
// metrics.
type Fault struct {
	Area   Area   `json:"area"`
	Detail string `json:"detail"`
	Advice string `json:"advice"`
	// Warning is set if nothing is broken yet.
	Warning bool `json:"warning,omitempty"`
}

func (f Fault) Error() string { return f.Detail + "; " + f.Advice }

// NarrowPath is the fault of a link on which only packets up to some size reach the gateway.
func NarrowPath(gateway string, size int) Fault {
	return Fault{
		Area:   AreaGateway,
		Detail: fmt.Sprintf("packets of %d bytes reach %s, but larger ones are dropped, so downloads stall", size, gateway),
		Advice: fmt.Sprintf("set spec.network.managementMTU to %d, or have the DHCP server offer that MTU", size),
	}
}
