package balancer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/internal/kube"
)

// NodeAnnotation has a node's Report, while the cluster has a Service for this package.
const NodeAnnotation = "monok8s.io/load-balancer"

// Port is a port of one protocol.
type Port struct {
	Protocol corev1.Protocol `json:"protocol"`
	Number   int32           `json:"port"`
}

func (p Port) String() string { return fmt.Sprintf("%s port %d", p.Protocol, p.Number) }

func (p Port) compare(other Port) int {
	return cmp.Or(cmp.Compare(p.Number, other.Number), cmp.Compare(p.Protocol, other.Protocol))
}

// Report has the addresses that a node can hold, and the ports of its own address that a Service must not take.
type Report struct {
	Subnets []netip.Prefix `json:"subnets"`
	// Own are the ports of the node's own programs, even while one is not running.
	Own []Port `json:"own"`
	// Listening are those of any other program in the node's network namespace.
	Listening []Port `json:"listening,omitempty"`
	// Pods has the host ports of each pod, by its namespace and name.
	Pods map[string][]Port `json:"pods,omitempty"`
}

// NewReport sorts the ports, so that their text changes only when they do.
func NewReport(subnets []netip.Prefix, own, listening []Port, pods []*corev1.Pod) Report {
	tidy := func(ports []Port) []Port {
		return slices.Compact(slices.SortedFunc(slices.Values(ports), Port.compare))
	}
	used := Report{Subnets: subnets, Own: tidy(own), Pods: map[string][]Port{}}
	used.Listening = slices.DeleteFunc(tidy(listening), func(p Port) bool { return slices.Contains(own, p) })
	for _, pod := range pods {
		for _, container := range pod.Spec.Containers {
			for _, port := range container.Ports {
				if name := pod.Namespace + "/" + pod.Name; port.HostPort != 0 && !kube.HasEnded(pod) {
					used.Pods[name] = append(used.Pods[name], Port{port.Protocol, port.HostPort})
				}
			}
		}
	}
	return used
}

// TrimPod keeps only what NewReport reads.
func TrimPod(pod *corev1.Pod) {
	var ports []corev1.ContainerPort
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		ports = append(ports, container.Ports...)
	}
	*pod = corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, ResourceVersion: pod.ResourceVersion},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Ports: ports}}},
		Status:     corev1.PodStatus{Phase: pod.Status.Phase},
	}
}

// Text returns the value of NodeAnnotation.
func (r Report) Text() string {
	text, _ := json.Marshal(r) // These are plain structs.
	return string(text)
}

func reportOf(node *corev1.Node) (r Report, known bool) {
	known = json.Unmarshal([]byte(node.Annotations[NodeAnnotation]), &r) == nil
	return r, known
}

// userOf returns what has a port on a node, or "". The Service's own pods don't count, because it leads to them.
func (r Report) userOf(port Port, node *corev1.Node, own []endpoint) string {
	if slices.Contains(r.Own, port) {
		return "the node itself"
	}
	for _, name := range slices.Sorted(maps.Keys(r.Pods)) {
		isOwn := func(e endpoint) bool { return e.TargetRef != nil && e.TargetRef.Namespace+"/"+e.TargetRef.Name == name }
		if slices.Contains(r.Pods[name], port) && !slices.ContainsFunc(own, isOwn) {
			return "the pod " + name
		}
	}
	listens := func(e endpoint) bool { return e.isOnHostNetwork(node) && slices.Contains(e.ports, port) }
	if slices.Contains(r.Listening, port) && !slices.ContainsFunc(own, listens) {
		return "a program"
	}
	return ""
}

// ListeningPorts returns the ports on which programs wait for other hosts. It leaves out the UDP ports that the kernel
// gives to clients.
func ListeningPorts() (ports []Port, err error) {
	const tcpListen, udpUnconnected, firstClientPort = 10, 7, 32768
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, err
	}
	tcp, tcpErr := proc.NetTCP() //nolint:staticcheck // Its successor needs sock_diag, which a kernel may lack.
	udp, udpErr := proc.NetUDP()
	tcp6, _ := proc.NetTCP6() //nolint:staticcheck // As above. The kernel may have no IPv6.
	udp6, _ := proc.NetUDP6()
	for _, socket := range append(tcp, tcp6...) {
		if socket.St == tcpListen && !socket.LocalAddr.IsLoopback() {
			ports = append(ports, Port{corev1.ProtocolTCP, int32(socket.LocalPort)})
		}
	}
	for _, socket := range append(udp, udp6...) {
		if socket.St == udpUnconnected && !socket.LocalAddr.IsLoopback() && socket.LocalPort < firstClientPort {
			ports = append(ports, Port{corev1.ProtocolUDP, int32(socket.LocalPort)})
		}
	}
	return ports, errors.Join(tcpErr, udpErr)
}
