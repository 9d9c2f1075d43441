package cri

import (
	"context"
	"fmt"
	"strings"
	"time"

	runtime "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// Exec runs a command in a container until ctx ends. If the command fails, the error has the end of its output.
func (c *Client) Exec(ctx context.Context, containerID string, command []string) error {
	request := &runtime.ExecSyncRequest{ContainerId: containerID, Cmd: command}
	if deadline, set := ctx.Deadline(); set {
		request.Timeout = int64(time.Until(deadline).Seconds()) + 1
	}
	reply, err := c.pods.ExecSync(ctx, request)
	if err != nil || reply.ExitCode == 0 {
		return err
	}
	words := strings.Join(strings.Fields(string(reply.Stderr)), " ")
	return fmt.Errorf("exit status %d: %s", reply.ExitCode, strings.ToValidUTF8(words[max(0, len(words)-300):], ""))
}
