//go:build linux

package sandbox

import (
	"context"
	"fmt"
	"os/exec"
	"strconv"
	"strings"

	"monok8s.io/monok8s/internal/paths"
)

// GatewayNamespace returns the path of the gateway's network namespace. It is valid while the holder runs.
func (s *Sandbox) GatewayNamespace(ctx context.Context) (string, error) {
	pid, err := s.holderPID(ctx)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("/proc/%d/ns/net", pid), nil
}

// EnterGateway returns the start of a command line that runs a program of the host at the nodes' gateway.
func (s *Sandbox) EnterGateway(ctx context.Context) ([]string, error) {
	namespace, err := s.GatewayNamespace(ctx)
	if err != nil {
		return nil, err
	}
	nsenter, err := findUtilLinux("nsenter")
	return []string{nsenter, "--net=" + namespace, "--"}, err
}

// Enter returns the start of a command line that runs a program of the node, on the node. The program gets the node's
// PATH and no other variable, and lacks the same capabilities as the node's own processes.
func (n Node) Enter(ctx context.Context) ([]string, error) {
	state, err := n.running(ctx)
	if err != nil {
		return nil, err
	}
	setpriv, err := findUtilLinux("setpriv")
	if err != nil {
		return nil, err
	}
	nsenter, err := findUtilLinux("nsenter")
	if err != nil {
		return nil, err
	}
	var drop []string
	for _, capability := range hostCapabilities {
		drop = append(drop, "-"+capability.name)
	}
	return []string{
		"env", "-i", "PATH=" + paths.SearchPath,
		setpriv, "--bounding-set=" + strings.Join(drop, ","), "--",
		nsenter, "--target", strconv.Itoa(state.PID), "--all", "--root", "--wd", "--",
	}, nil
}

func findUtilLinux(program string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return "", fmt.Errorf("the sandbox needs %s; install util-linux: %w", program, err)
	}
	return path, nil
}
