package cri

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"

	"monok8s.io/monok8s/internal/retry"
)

// The kubelet keeps these on each container, as JSON, so that it can be stopped without its pod's spec.
const preStopAnnotation, portsAnnotation = "io.kubernetes.container.preStopHandler", "io.kubernetes.container.ports"

// runPreStop runs a container's preStop hook, if it has one, until the deadline at most.
func (c *Client) runPreStop(
	ctx context.Context, container *runtime.Container, deadline time.Time, nodeAddress string,
) error {
	text, found := container.Annotations[preStopAnnotation]
	if !found || !time.Now().Before(deadline) {
		return nil
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	var hook corev1.LifecycleHandler
	err := json.Unmarshal([]byte(text), &hook)
	switch {
	case err != nil:
	case hook.Exec != nil:
		var reply *runtime.ExecSyncResponse
		reply, err = c.pods.ExecSync(ctx, &runtime.ExecSyncRequest{ContainerId: container.Id, Cmd: hook.Exec.Command})
		if reply.GetExitCode() != 0 {
			err = fmt.Errorf("exit status %d", reply.ExitCode)
		}
	case hook.HTTPGet != nil:
		err = c.httpGet(ctx, container, *hook.HTTPGet, nodeAddress)
	case hook.Sleep != nil:
		_ = retry.Sleep(ctx, time.Duration(hook.Sleep.Seconds)*time.Second) // The deadline may well end it.
	}
	if err != nil {
		return fmt.Errorf("its preStop hook: %w", err)
	}
	return nil
}

func (c *Client) httpGet(
	ctx context.Context, container *runtime.Container, get corev1.HTTPGetAction, nodeAddress string,
) error {
	port, err := portOf(container, get)
	if err != nil {
		return err
	}
	sandbox, err := c.pods.PodSandboxStatus(ctx, &runtime.PodSandboxStatusRequest{PodSandboxId: container.PodSandboxId})
	if err != nil {
		return err
	}
	// A pod in the host's network has no address of its own.
	host := cmp.Or(get.Host, sandbox.GetStatus().GetNetwork().GetIp(), nodeAddress)
	url := fmt.Sprintf("%s://%s/%s", strings.ToLower(cmp.Or(string(get.Scheme), "http")), net.JoinHostPort(host, port),
		strings.TrimPrefix(get.Path, "/"))
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	for _, header := range get.HTTPHeaders {
		request.Header.Add(header.Name, header.Value)
	}
	request.Host = request.Header.Get("Host")
	// Like the kubelet, it uses no proxy, verifies no certificate, and accepts any answer.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func portOf(container *runtime.Container, get corev1.HTTPGetAction) (string, error) {
	if number := get.Port.IntValue(); number > 0 {
		return fmt.Sprint(number), nil
	}
	var ports []corev1.ContainerPort
	err := json.Unmarshal([]byte(container.Annotations[portsAnnotation]), &ports)
	for _, port := range ports {
		if port.Name == get.Port.StrVal {
			return fmt.Sprint(port.ContainerPort), nil
		}
	}
	return "", errors.Join(fmt.Errorf("the container has no port named %q", get.Port.StrVal), err)
}
