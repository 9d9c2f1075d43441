package qemu

import (
	"bufio"
	"context"
	"fmt"
	"strings"
)

const monitorSocket = "monitor.sock"

// Monitor runs a command of QEMU's monitor, such as system_powerdown. It needs Options.Monitor.
func (vm *VM) Monitor(ctx context.Context, line string) error {
	conn, err := dialSocket(ctx, vm.path(monitorSocket))
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := fmt.Fprintln(conn, line); err != nil {
		return err
	}
	// QEMU prints a prompt at the start, and another when the command is done.
	for answer, prompts := bufio.NewReader(conn), 0; prompts < 2; {
		word, err := answer.ReadString(' ')
		if err != nil {
			return fmt.Errorf("QEMU's monitor: %w", err)
		}
		prompts += strings.Count(word, "(qemu) ")
	}
	return nil
}
