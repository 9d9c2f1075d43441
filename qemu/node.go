package qemu

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/status"
)

// consoleRetry repeats a command whose output was interrupted by a kernel message.
var consoleRetry = retry.Backoff{First: time.Second, Max: time.Second, Attempts: 3}

// Status asks the node for its report. The console must be at its prompt.
func (vm *VM) Status(ctx context.Context) (report status.Report, err error) {
	err = consoleRetry.Do(ctx, func() error {
		output, err := vm.Console().Run(ctx, "ctl status -o json")
		_, object, found := strings.Cut(output, "{")
		if !found {
			return fmt.Errorf("ctl status gave no report: %w", errors.Join(err, errors.New(strings.TrimSpace(output))))
		}
		report = status.Report{}
		return json.NewDecoder(strings.NewReader("{" + object)).Decode(&report)
	})
	return report, err
}

// Kubeconfig returns the node's admin kubeconfig, made to work on the host. The
// console must be at its prompt.
func (vm *VM) Kubeconfig(ctx context.Context) (kubeconfig []byte, err error) {
	err = consoleRetry.Do(ctx, func() error {
		output, err := vm.Console().Run(ctx, "ctl kubeconfig")
		if err != nil {
			return fmt.Errorf("ctl kubeconfig: %w: %s", err, redact(strings.TrimSpace(output)))
		}
		kubeconfig, err = vm.forHost(output)
		return err
	})
	return kubeconfig, err
}

// errGarbled replaces the parser's error, which may quote the private key.
var errGarbled = errors.New("the kubeconfig was garbled on its way over the console")

func (vm *VM) forHost(output string) ([]byte, error) {
	kubeconfig, err := clientcmd.Load([]byte(output))
	if err != nil || len(kubeconfig.Clusters) == 0 || len(kubeconfig.AuthInfos) == 0 {
		return nil, errGarbled
	}
	for _, user := range kubeconfig.AuthInfos {
		if _, err := tls.X509KeyPair(user.ClientCertificateData, user.ClientKeyData); err != nil {
			return nil, errGarbled
		}
	}
	for _, cluster := range kubeconfig.Clusters {
		// The API server's certificate doesn't name the host's loopback address.
		cluster.Server, cluster.TLSServerName = "https://"+vm.APIAddress.String(), "kubernetes"
	}
	return clientcmd.Write(*kubeconfig)
}
