package qemutest

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/qemu"
	"monok8s.io/monok8s/status"
)

// expect reads on until pattern matches, and returns all that it read.
func (vm *VM) expect(console *qemu.Console, pattern *regexp.Regexp) string {
	vm.t.Helper()
	ctx, cancel := vm.deadline()
	defer cancel()
	before, match, err := console.Expect(ctx, pattern)
	require.NoError(vm.t, err, "waiting for %q on the console", pattern)
	return before + match
}

// WaitFor reads the console up to the end of the next line that has text in
// it, and returns all that it read. It goes on from where it last stopped, or
// from power-on, or from the last Enter.
func (vm *VM) WaitFor(text string) string {
	vm.t.Helper()
	return vm.expect(vm.console, regexp.MustCompile(regexp.QuoteMeta(text)+`.*\n`))
}

// WaitForQuestion reads on as WaitFor does, until a command asks for a yes or a no.
func (vm *VM) WaitForQuestion() {
	vm.t.Helper()
	vm.expect(vm.console, regexp.MustCompile(`\[y/N\] `))
}

// WaitForBoot reads on as WaitFor does, until a boot of the slot, and then
// waits until the node is Ready.
func (vm *VM) WaitForBoot(slot string) string {
	vm.t.Helper()
	output := vm.expect(vm.console, regexp.MustCompile(`monok8s v\S+ on slot `+slot+`.*\n`))
	return output + vm.expect(vm.console, qemu.ReadyLine)
}

// WaitForReady returns once the boot that is under way has reached Ready.
func (vm *VM) WaitForReady() {
	vm.t.Helper()
	vm.inThisBoot(qemu.ReadyLine)
}

func (vm *VM) inThisBoot(pattern *regexp.Regexp) *qemu.Console {
	vm.t.Helper()
	console := vm.machine.Console()
	console.SkipToThisBoot()
	vm.expect(console, pattern)
	return console
}

// Enter types a line at the prompt, and leaves its output to WaitFor.
func (vm *VM) Enter(line string) {
	vm.t.Helper()
	vm.inThisBoot(qemu.Prompt)
	ctx, cancel := vm.deadline()
	defer cancel()
	require.NoError(vm.t, vm.console.Enter(ctx, line), line)
}

// Type sends keys to whatever is reading the console.
func (vm *VM) Type(keys string) {
	vm.t.Helper()
	ctx, cancel := vm.deadline()
	defer cancel()
	require.NoError(vm.t, vm.console.Type(ctx, keys))
}

// Try runs a line at the prompt, and returns its output and exit status.
func (vm *VM) Try(line string) (output string, exitStatus int) {
	vm.t.Helper()
	console := vm.inThisBoot(qemu.Prompt)
	ctx, cancel := vm.deadline()
	defer cancel()
	output, err := console.Run(ctx, line)
	if exit, ok := errors.AsType[*qemu.ExitError](err); ok {
		exitStatus, err = exit.Status, nil
	}
	require.NoError(vm.t, err, line)
	return strings.TrimSpace(output), exitStatus
}

// Run returns the output of a line that must succeed, such as "ctl status".
func (vm *VM) Run(line string) string {
	vm.t.Helper()
	output, exitStatus := vm.Try(line)
	require.Zero(vm.t, exitStatus, "the exit status of %q, which printed:\n%s", line, output)
	return output
}

// Shell is Run for one line of sh. The config must allow the shell.
func (vm *VM) Shell(script string) string {
	vm.t.Helper()
	return vm.Run("shell " + script)
}

// Status returns what `ctl status` reports.
func (vm *VM) Status() status.Report {
	vm.t.Helper()
	vm.inThisBoot(qemu.Prompt)
	ctx, cancel := vm.deadline()
	defer cancel()
	report, err := vm.machine.Status(ctx)
	require.NoError(vm.t, err)
	return report
}

// Eventually calls check until it returns nil. Unlike testify's, it stays on
// the test's goroutine, so check may use the VM.
func (vm *VM) Eventually(check func() error) {
	vm.t.Helper()
	ctx, cancel := vm.deadline()
	defer cancel()
	require.NoError(vm.t, retry.Backoff{First: 100 * time.Millisecond, Max: 10 * time.Second}.Do(ctx, check))
}

// Kubeconfig returns the path of an admin kubeconfig that works on the host.
func (vm *VM) Kubeconfig() string {
	vm.t.Helper()
	vm.inThisBoot(qemu.Prompt)
	ctx, cancel := vm.deadline()
	defer cancel()
	kubeconfig, err := vm.machine.Kubeconfig(ctx)
	require.NoError(vm.t, err)
	path := filepath.Join(vm.options.Dir, "kubeconfig")
	require.NoError(vm.t, durable.WriteFile(path, kubeconfig, 0o600))
	return path
}

// Serve returns a URL at which the guest gets a file of the host.
func (vm *VM) Serve(path string) string {
	serve := func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, path) }
	return vm.ServeHandler(http.HandlerFunc(serve)) + filepath.Base(path)
}

// ServeHandler returns a URL, ending in a slash, that the guest sees as the handler's root.
func (vm *VM) ServeHandler(handler http.Handler) string {
	vm.urls++
	prefix := fmt.Sprintf("/%d", vm.urls)
	vm.served.Handle(prefix+"/", http.StripPrefix(prefix, handler))
	return vm.machine.ServeURL + prefix + "/"
}

// Reboot runs `ctl reboot`, and returns the console's output up to the start of the next boot.
func (vm *VM) Reboot() string {
	vm.t.Helper()
	return vm.untilReboot("ctl reboot")
}

// Upgrade runs `ctl upgrade apply` with a release, and returns once the node has rebooted to try it. It uses the fast
// profile unless flags name another: the other profiles back off whenever any test uses the host's disk.
func (vm *VM) Upgrade(release Release, flags ...string) {
	vm.t.Helper()
	url := vm.Serve(release.File(vm.t))
	words := []string{"ctl upgrade apply --profile fast", url, "--checksum", release.Checksum(vm.t)}
	vm.untilReboot(strings.Join(append(words, flags...), " "))
}

var rebootOrFailure = regexp.MustCompile(qemu.FirmwareBanner.String() + `|^exit status \d+\n`)

func (vm *VM) untilReboot(line string) string {
	vm.t.Helper()
	vm.Enter(line)
	output := vm.expect(vm.console, rebootOrFailure)
	require.Regexp(vm.t, qemu.FirmwareBanner, output, "%q failed", line)
	return output
}
