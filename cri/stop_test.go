package cri

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"

	"monok8s.io/monok8s/internal/retry"
)

// slowRuntime has containers that take ten seconds to stop, and hooks that take as many seconds as their command says.
type slowRuntime struct {
	runtime.RuntimeServiceClient
	containers []*runtime.Container
	start      time.Time

	mu     sync.Mutex
	events []string
}

func (r *slowRuntime) add(namespace, pod, name string, grace int, hook string) {
	container := &runtime.Container{
		Id: name, PodSandboxId: namespace + pod, Metadata: &runtime.ContainerMetadata{Name: name},
		Labels:      map[string]string{namespaceLabel: namespace, podLabel: pod},
		Annotations: map[string]string{"io.kubernetes.pod.terminationGracePeriod": fmt.Sprint(grace)},
	}
	if hook != "" {
		container.Annotations[preStopAnnotation] = hook
	}
	r.containers = append(r.containers, container)
}

func (r *slowRuntime) record(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, fmt.Sprintf("at %.0f s ", time.Since(r.start).Seconds())+fmt.Sprintf(format, args...))
}

func (r *slowRuntime) stopPods(t *testing.T, s Shutdown) error {
	r.start, s.Flush = time.Now(), func() { r.record("flush") }
	err := (&Client{Node: "box", pods: r}).StopPods(t.Context(), s)
	assert.LessOrEqual(t, time.Since(r.start), s.Limit())
	return err
}

func (r *slowRuntime) ListContainers(
	context.Context, *runtime.ListContainersRequest, ...grpc.CallOption,
) (*runtime.ListContainersResponse, error) {
	return &runtime.ListContainersResponse{Containers: r.containers}, nil
}

func (r *slowRuntime) StopContainer(
	ctx context.Context, request *runtime.StopContainerRequest, _ ...grpc.CallOption,
) (*runtime.StopContainerResponse, error) {
	r.record("stop %s within %d s", request.ContainerId, request.Timeout)
	if request.ContainerId == "unkillable" {
		<-ctx.Done()
	}
	return nil, retry.Sleep(ctx, time.Duration(min(request.Timeout, 10))*time.Second)
}

func (r *slowRuntime) ExecSync(
	ctx context.Context, request *runtime.ExecSyncRequest, _ ...grpc.CallOption,
) (*runtime.ExecSyncResponse, error) {
	r.record("hook of %s", request.ContainerId)
	takes, err := time.ParseDuration(request.Cmd[0])
	if err != nil {
		return &runtime.ExecSyncResponse{ExitCode: 127}, nil
	}
	return nil, retry.Sleep(ctx, takes)
}

func (r *slowRuntime) PodSandboxStatus(
	context.Context, *runtime.PodSandboxStatusRequest, ...grpc.CallOption,
) (*runtime.PodSandboxStatusResponse, error) {
	return nil, nil // It is in the host's network.
}

func podWith(namespace, name string, spec corev1.PodSpec) corev1.Pod {
	return corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: spec}
}

func TestHooksRunAndSidecarsStoragePodsAndEtcdStopLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r slowRuntime
		r.add("kube-system", "etcd-box", "etcd", 30, "")
		r.add("kube-system", "kube-apiserver-box", "kube-apiserver", 30, "")
		r.add("kube-system", "kube-proxy-abcde", "kube-proxy", 5, "")
		r.add("storage", "driver", "driver", 30, "")
		r.add("storage", "engine", "engine", 60, "")
		r.add("shop", "db", "proxy", 90, `{"exec": {"command": ["1s"]}}`)
		r.add("shop", "db", "logs", 90, "")
		r.add("shop", "db", "database", 90, `{"exec": {"command": ["20s"]}}`)
		r.add("shop", "etcd-box", "greedy", 3600, `{"sleep": {"seconds": 5}}`)
		sidecar := func(name string) corev1.Container {
			return corev1.Container{Name: name, RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}
		}
		shared := []corev1.VolumeMount{{MountPropagation: new(corev1.MountPropagationBidirectional)}}
		require.NoError(t, r.stopPods(t, Shutdown{Grace: 2 * time.Minute, Pods: []corev1.Pod{
			podWith("shop", "db", corev1.PodSpec{InitContainers: []corev1.Container{sidecar("proxy"), sidecar("logs")}}),
			podWith("storage", "driver", corev1.PodSpec{Containers: []corev1.Container{{VolumeMounts: shared}}}),
			podWith("storage", "engine", corev1.PodSpec{Priority: new(int32(criticalPriority))}),
		}}))
		assert.ElementsMatch(t, []string{
			"at 0 s hook of database", "at 0 s hook of proxy", "at 5 s stop greedy within 115 s",
			"at 20 s stop database within 70 s", "at 30 s stop logs within 60 s", "at 40 s stop proxy within 50 s",
			"at 50 s flush",
			"at 50 s stop driver within 30 s", "at 50 s stop engine within 30 s", "at 50 s stop kube-proxy within 5 s",
			"at 60 s stop kube-apiserver within 10 s", "at 70 s stop etcd within 15 s",
		}, r.events)
	})
}

func TestHooksThatFailOrHangAndAnUnkillableContainerLeaveEtcdItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r slowRuntime
		r.add("kube-system", "etcd-box", "etcd", 30, "")
		r.add("shop", "a", "hangs", 20, `{"exec": {"command": ["1h"]}}`)
		r.add("shop", "b", "fails", 20, `{"exec": {"command": ["missing"]}}`)
		r.add("shop", "c", "unkillable", 20, "")
		err := r.stopPods(t, Shutdown{Grace: 30 * time.Second})
		assert.ErrorContains(t, err, "shop/a, container hangs: its preStop hook: context deadline exceeded")
		assert.ErrorContains(t, err, "shop/b, container fails: its preStop hook: exit status 127")
		assert.Subset(t, r.events, []string{
			"at 20 s stop hangs within 2 s", "at 0 s stop fails within 20 s", "at 37 s stop etcd within 15 s",
		})
	})
}

func TestAnHTTPHookReachesANamedPort(t *testing.T) {
	asked := make(chan string, 1)
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		asked <- strings.Join([]string{r.Host, r.RequestURI, r.Header.Get("Reason")}, " ")
	}))
	defer server.Close()
	address, err := url.Parse(server.URL)
	require.NoError(t, err)
	var r slowRuntime
	r.add("shop", "web", "web", 20, `{"httpGet": {"scheme": "HTTPS", "port": "admin", "path": "drain?now=1",
		"httpHeaders": [{"name": "Host", "value": "web"}, {"name": "Reason", "value": "reboot"}]}}`)
	r.containers[0].Annotations[portsAnnotation] = `[{"name": "admin", "containerPort": ` + address.Port() + `}]`

	client := &Client{pods: &r}
	require.NoError(t, client.runPreStop(t.Context(), r.containers[0], time.Now().Add(time.Minute), address.Hostname()))
	assert.Equal(t, "web /drain?now=1 reboot", <-asked)
}
