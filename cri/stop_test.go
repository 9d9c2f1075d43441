package cri

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"
)

func TestWorkloadsStopFirstAndEtcdLast(t *testing.T) {
	container := func(namespace, name, grace string) *runtime.Container {
		return &runtime.Container{
			Id: namespace + "/" + name, Metadata: &runtime.ContainerMetadata{Name: name},
			Labels:      map[string]string{"io.kubernetes.pod.namespace": namespace},
			Annotations: map[string]string{"io.kubernetes.pod.terminationGracePeriod": grace},
		}
	}
	var order []string
	for w, stops := range planStop([]*runtime.Container{
		container("kube-system", "etcd", "30"), container("kube-system", "kube-apiserver", ""),
		container("shop", "etcd", "3600"), container("shop", "web", "2"),
	}) {
		for _, stop := range stops {
			order = append(order, fmt.Sprint(w, " ", stop.ContainerId, " ", stop.Timeout))
		}
	}
	assert.Equal(t, []string{
		"0 shop/etcd 30", "0 shop/web 2", "1 kube-system/kube-apiserver 10", "2 kube-system/etcd 15",
	}, order)
}
