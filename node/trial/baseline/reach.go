//go:build linux

package baseline

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/outbound"
)

const reachTimeout = 15 * time.Second

// ask returns the status of the answer to a request. It follows no redirect.
func ask(ctx context.Context, method, url string) (status int, err error) {
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return 0, outbound.WithoutURL(err)
	}
	request.Close = true
	response, err := outbound.Transport.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

// reach returns nil if a server answers. It sends no login, so a refusal counts. A proxy's error doesn't.
func reach(ctx context.Context, url string) error {
	status, err := ask(ctx, http.MethodHead, url)
	if status >= http.StatusBadGateway || status == http.StatusProxyAuthRequired {
		err = fmt.Errorf("the answer is %d %s", status, http.StatusText(status))
	}
	return err
}

func checkHTTP(ctx context.Context, check v1alpha1.HTTPCheck) error {
	status, err := ask(ctx, http.MethodGet, check.URL)
	passes := status == int(check.Status) || check.Status == 0 && status >= 200 && status < 400
	if err == nil && !passes {
		err = fmt.Errorf("the answer is %d %s", status, http.StatusText(status))
	}
	if err != nil {
		return fmt.Errorf("GET %s: %w", image.Redact(check.URL), err)
	}
	return nil
}

// checkRemoteControl returns nil if the node shows a certificate at the address of `ctl --node`.
func (n Node) checkRemoteControl(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	host, port, err := net.SplitHostPort(n.Spec.RemoteControlAddress)
	if err != nil {
		return err
	}
	conn, err := n.Dial(ctx, "tcp", net.JoinHostPort(cmp.Or(host, n.Address), port))
	if err != nil {
		return err
	}
	defer conn.Close()
	return tls.Client(conn, &tls.Config{InsecureSkipVerify: true}).HandshakeContext(ctx)
}
