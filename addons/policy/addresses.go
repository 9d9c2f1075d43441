//go:build linux

package policy

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"monok8s.io/monok8s/internal/kube"
)

// rememberFor is how long a local pod is taken to run after the API has last had it.
const rememberFor = 5 * time.Minute

// addressBook says which pod has which address. A pod's status is late for a new pod, and wrong after a reboot, so what
// the CNI plugin has told goes first.
type addressBook struct {
	node string
	told map[cache.ObjectName]toldPod
	// seen has each local pod by its first address.
	seen map[netip.Addr]seenPod
}

type toldPod struct {
	NewPod
	at time.Time
}

type seenPod struct {
	Pod
	at time.Time
}

func newAddressBook(node string) addressBook {
	return addressBook{node: node, told: map[cache.ObjectName]toldPod{}, seen: map[netip.Addr]seenPod{}}
}

func (b addressBook) add(pod NewPod, now time.Time) {
	maps.DeleteFunc(b.told, func(_ cache.ObjectName, earlier toldPod) bool {
		return slices.ContainsFunc(earlier.Addresses, func(a netip.Addr) bool { return slices.Contains(pod.Addresses, a) })
	})
	b.told[cache.NewObjectName(pod.Namespace, pod.Name)] = toldPod{pod, now}
}

// resolve returns the pods that have addresses, in a fixed order. No two have the same one.
func (b addressBook) resolve(objects []*corev1.Pod, now time.Time) (pods []Pod) {
	taken := map[netip.Addr]bool{}
	add := func(pod Pod) {
		pod.Addresses = slices.DeleteFunc(slices.Clone(pod.Addresses), func(a netip.Addr) bool { return taken[a] })
		for _, address := range pod.Addresses {
			taken[address] = true
		}
		if len(pod.Addresses) > 0 {
			pods = append(pods, pod)
		}
	}
	objects = slices.DeleteFunc(objects, func(pod *corev1.Pod) bool { return pod.Spec.HostNetwork || kube.HasEnded(pod) })
	slices.SortFunc(objects, kube.OldestFirst)
	byName := map[cache.ObjectName]*corev1.Pod{}
	for _, object := range objects {
		byName[cache.MetaObjectToName(object)] = object
	}
	for name, told := range b.told {
		object := byName[name]
		switch {
		case object != nil && (object.UID == told.UID || told.isStatic()):
			add(b.podOf(object, told.Addresses))
			delete(byName, name)
		case told.isStatic(): // The API may refuse its mirror pod.
			add(Pod{Namespace: told.Namespace, Addresses: told.Addresses, Local: true})
		case now.Sub(told.at) > rememberFor:
			delete(b.told, name)
		default:
			// The informer doesn't have the pod yet, or no longer. No other pod's status may claim its addresses.
			if last, known := b.seen[told.Addresses[0]]; known && !last.at.Before(told.at) {
				last.Gone = true
				add(last.Pod)
			}
			for _, address := range told.Addresses {
				taken[address] = true
			}
		}
	}
	for _, object := range slices.Backward(objects) {
		if byName[cache.MetaObjectToName(object)] != nil {
			add(b.podOf(object, statusAddresses(object)))
		}
	}
	for _, pod := range pods {
		if pod.Local && !pod.Gone {
			b.seen[pod.Addresses[0]] = seenPod{pod, now}
		}
	}
	maps.DeleteFunc(b.seen, func(_ netip.Addr, last seenPod) bool { return now.Sub(last.at) > rememberFor })
	for _, last := range b.seen {
		last.Gone = true
		add(last.Pod)
	}
	slices.SortFunc(pods, func(a, b Pod) int { return a.Addresses[0].Compare(b.Addresses[0]) })
	return pods
}

func (b addressBook) podOf(object *corev1.Pod, addresses []netip.Addr) Pod {
	return Pod{
		Namespace: object.Namespace, Labels: object.Labels, Addresses: addresses, Ports: object.Spec.Containers[0].Ports,
		Local: object.Spec.NodeName == b.node,
	}
}

func statusAddresses(pod *corev1.Pod) (addresses []netip.Addr) {
	for _, ip := range pod.Status.PodIPs {
		if address, err := netip.ParseAddr(ip.IP); err == nil && address.Zone() == "" {
			addresses = append(addresses, address.Unmap())
		}
	}
	return addresses
}
