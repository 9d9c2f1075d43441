//go:build linux

package pid1

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/paths"
)

const (
	prompt      = "monok8s> "
	endOfAnswer = "(done)"
)

// roles are the ctl commands that the test binary stands in for.
var roles = map[string]func(){
	"agent":   playAgent,
	"console": playConsole,
	"exit":    func() { os.Exit(7) },
	"litter":  litter,
	"stubborn": func() {
		signal.Ignore(syscall.SIGTERM)
		os.Stdout.Close()
		time.Sleep(time.Hour)
	},
}

func ctl(role string) *exec.Cmd { return &exec.Cmd{Path: paths.Ctl, Args: []string{"ctl", role}} }

func playAgent() {
	term := make(chan os.Signal, 1)
	signal.Notify(term, syscall.SIGTERM)
	_ = os.WriteFile("/run/agent.pid", []byte(strconv.Itoa(os.Getpid())), 0o644)
	fmt.Fprintln(os.Stderr, "the agent's complaint")
	fmt.Println("agent up with PATH", os.Getenv("PATH"))
	<-term
	_, err := os.Stat(paths.ShuttingDown)
	fmt.Println("agent stops; shutting down:", err == nil)
}

// litter leaves PID 1 a crowd of orphans that exit all at once.
func litter() {
	for range 500 {
		if pid, _, _ := unix.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0); pid == 0 {
			_, _, _ = unix.RawSyscall(unix.SYS_EXIT_GROUP, 0, 0, 0)
		}
	}
}

func zombies() (count int) {
	files, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, file := range files {
		if stat, _ := os.ReadFile(file); strings.Contains(string(stat), ") Z ") {
			count++
		}
	}
	return count
}

func playConsole() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		verb, arg, _ := strings.Cut(lines.Text(), " ")
		if err := obey(verb, arg); err != nil {
			fmt.Println(err)
		}
		fmt.Println(endOfAnswer)
	}
}

func obey(verb, arg string) error {
	switch verb {
	case "cat":
		data, err := os.ReadFile(arg)
		fmt.Print(string(data))
		return err
	case "write":
		return os.WriteFile(arg, []byte("written\n"), 0o644)
	case "readlink":
		target, err := os.Readlink(arg)
		fmt.Println(target)
		return err
	case "run":
		_, err := ctl(arg).Output()
		return err
	case "leave":
		cmd := ctl(arg)
		out, err := cmd.StdoutPipe()
		if err := errors.Join(err, cmd.Start()); err != nil {
			return err
		}
		_, _ = out.Read(make([]byte, 1))
	case "zombies":
		fmt.Println(zombies())
	case "signal-init":
		number, _ := strconv.Atoi(arg)
		return syscall.Kill(1, syscall.Signal(number))
	case "kill-agent":
		text, _ := os.ReadFile("/run/agent.pid")
		pid, err := strconv.Atoi(string(text))
		if err != nil {
			return err
		}
		return syscall.Kill(pid, syscall.SIGKILL)
	case "crash":
		os.Exit(3)
	case "reboot":
		return boot.Reboot()
	case "poweroff":
		return boot.Poweroff()
	}
	return nil
}
