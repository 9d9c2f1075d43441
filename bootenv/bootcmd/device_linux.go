package bootcmd

import (
	"fmt"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

func flashControl(f *os.File, request uintptr, start, size int64) (uintptr, unix.Errno) {
	extent := unix.EraseInfo{Start: uint32(start), Length: uint32(size)}
	answer, _, errno := unix.Syscall(unix.SYS_IOCTL, f.Fd(), request, uintptr(unsafe.Pointer(&extent)))
	return answer, errno
}

// checkErasable returns an error for a locked chip. A chip that can't report its lock counts as unlocked.
func checkErasable(f *os.File, start, size int64) error {
	switch locked, errno := flashControl(f, unix.MEMISLOCKED, start, size); {
	case errno == unix.ENOTTY:
		return fmt.Errorf("%s is not a flash device", f.Name())
	case errno == 0 && locked != 0:
		return fmt.Errorf("%s is write-protected; lift that with flash_unlock first", f.Name())
	}
	return nil
}

func erase(f *os.File, start, size int64) error {
	if _, errno := flashControl(f, unix.MEMERASE, start, size); errno != 0 {
		return fmt.Errorf("erase %s: %w", f.Name(), errno)
	}
	return nil
}

// dropCache makes the next read come from the device.
func dropCache(f *os.File) error { return unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED) }
