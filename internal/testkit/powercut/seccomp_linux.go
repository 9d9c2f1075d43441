package powercut

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// call is the kernel's struct seccomp_notif.
type call struct {
	id            uint64
	thread, flags uint32
	number        int32
	arch          uint32
	pointer       uint64
	args          [6]uint64
}

// answer is its struct seccomp_notif_resp.
type answer struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

var (
	goAhead = answer{flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	done    = answer{}
	noPower = answer{errno: -int32(unix.EIO)}
)

// intercept has decide answer each of those system calls, for the rest of this
// process's life. It must not make one of them itself.
func intercept(decide func(call) answer, numbers ...uint32) error {
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}}
	for i, number := range numbers {
		filter = append(filter, unix.SockFilter{
			Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: number, Jt: uint8(len(numbers) - i),
		})
	}
	filter = append(filter,
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF})
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	// A call that a signal restarted would be counted twice, hence the last flag.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_TSYNC |
		unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags,
		uintptr(unsafe.Pointer(program)))
	if errno != 0 {
		return fmt.Errorf("intercepting system calls needs seccomp and Linux 5.19: %w", errno)
	}
	go func() {
		for {
			c := new(call)
			err := ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(c))
			if err == nil {
				a := decide(*c)
				a.id = c.id
				err = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&a))
			}
			if err != nil && !errors.Is(err, unix.ENOENT) { // That is a caller that has gone.
				panic(err)
			}
		}
	}()
	return nil
}

func ioctl(fd, request uintptr, arg unsafe.Pointer) error {
	for {
		switch _, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(arg)); errno {
		case 0:
			return nil
		case unix.EINTR:
		default:
			return errno
		}
	}
}
