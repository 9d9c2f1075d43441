package qemu

import (
	"bytes"
	"context"
	"errors"
	"io"
)

// LeaveKey is Ctrl-].
const LeaveKey = 0x1d

// Attach connects a terminal to the serial line. It returns when LeaveKey is read, keys ends or QEMU exits. In the
// last case, a read of keys is still pending.
func (vm *VM) Attach(ctx context.Context, keys io.Reader, screen io.Writer) error {
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	offset := vm.lastLineStart()
	// The buffer lets LeaveKey be read even while a hung guest accepts no input.
	typed := make(chan string, 4096)
	go func() {
		defer close(typed)
		for {
			buffer := make([]byte, 256)
			n, err := keys.Read(buffer)
			before, _, left := bytes.Cut(buffer[:n], []byte{LeaveKey})
			typed <- string(before)
			if left {
				leave(nil)
			}
			if left || err != nil {
				return
			}
		}
	}()
	go func() {
		for text := range typed {
			if err := vm.send(ctx, text); err != nil {
				leave(err)
			}
		}
		leave(nil)
	}()
	for {
		data, err := vm.receive(ctx, offset)
		if err == nil {
			offset += int64(len(data))
			_, err = screen.Write(data)
		}
		if err == nil {
			continue
		}
		leave(err)
		if err = context.Cause(ctx); errors.Is(err, context.Canceled) || !vm.Running() {
			return nil
		}
		return err
	}
}

// lastLineStart returns the offset of the log's last line, so that a user who attaches sees the prompt.
func (vm *VM) lastLineStart() int64 {
	from := max(0, vm.logSize()-256)
	tail, _ := vm.readLog(from) // The next read reports a missing log.
	return from + int64(bytes.LastIndexByte(tail, '\n')+1)
}
