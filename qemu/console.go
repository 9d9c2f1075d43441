package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// What a node's console prints.
var (
	// Prompt matches the console's prompt.
	Prompt = regexp.MustCompile(`monok8s> `)
	// ReadyLine matches the line that ends a good boot.
	ReadyLine = regexp.MustCompile(`\S+ is Ready after .*\n`)
	// FirmwareBanner matches the first line of each boot, from U-Boot or from UEFI.
	FirmwareBanner = regexp.MustCompile(`(?m)^U-Boot 20\d\d|BdsDxe: loading Boot`)

	anyPrompt = regexp.MustCompile(`(monok8s>|#|=>) $`)
	exitLine  = regexp.MustCompile(`(?m)^exit status (\d+)\n\z`)
	escapes   = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|[78c])|[\x00-\x08\x0b-\x1f\x7f]`)
	// jsonOutput matches the output of our own status queries, which would fill up a Tail.
	jsonOutput = regexp.MustCompile(`(?m)^\{\n(  .*\n)+\}$`)
	// A private key is one long run of base64, unless a kernel message split it.
	secrets = regexp.MustCompile(`(client-key-data"?: *)\S+|[A-Za-z0-9+/=]{100,}`)
)

// Console reads a VM's serial output in order, and types on its serial line. Each Console has its own position in the
// output of one power-on.
type Console struct {
	// Echo, if set, gets each line as it is read, without any secret in it.
	Echo io.Writer

	vm      *VM
	offset  int64  // in the log, of the next byte to read
	lines   string // read, as plain text, and not yet matched
	partial string // the raw bytes of the line that has not ended
	matched int    // how much of that line's plain text has been matched
}

// Console returns a reader that starts at power-on.
func (vm *VM) Console() *Console { return &Console{vm: vm} }

// plain drops carriage returns and terminal controls.
func plain(raw string) string { return escapes.ReplaceAllString(raw, "") }

func redact(text string) string { return secrets.ReplaceAllString(text, "${1}(hidden)") }

// Type sends keys to the guest.
func (c *Console) Type(ctx context.Context, keys string) error { return c.vm.send(ctx, keys) }

// Expect reads on until pattern matches, and returns the text before the match
// and the match. If QEMU exits first, the error wraps ErrNotRunning.
func (c *Console) Expect(ctx context.Context, pattern *regexp.Regexp) (before, match string, err error) {
	for {
		rest := plain(c.partial)
		text := c.lines + rest[min(c.matched, len(rest)):]
		if at := pattern.FindStringIndex(text); at != nil {
			c.matched += max(0, at[1]-len(c.lines))
			c.lines = c.lines[min(at[1], len(c.lines)):]
			return text[:at[0]], text[at[0]:at[1]], nil
		}
		data, err := c.vm.receive(ctx, c.offset)
		if err != nil {
			return text, "", err
		}
		c.consume(data)
	}
}

// consume adds data to the unread text. It keeps an unfinished line raw, because a read can end in the middle of a
// terminal control or a secret.
func (c *Console) consume(data []byte) {
	c.offset += int64(len(data))
	c.partial += string(data)
	end := strings.LastIndexByte(c.partial, '\n') + 1
	if end == 0 {
		return
	}
	lines := plain(c.partial[:end])
	if c.Echo != nil {
		fmt.Fprint(c.Echo, redact(lines))
	}
	c.lines += lines[min(c.matched, len(lines)):]
	c.partial, c.matched = c.partial[end:], 0
}

// SkipToNow skips all output so far.
func (c *Console) SkipToNow() {
	*c = Console{Echo: c.Echo, vm: c.vm, offset: c.vm.logSize()}
}

// SkipToThisBoot moves to the start of the current boot.
func (c *Console) SkipToThisBoot() {
	*c = Console{Echo: c.Echo, vm: c.vm}
	log, _ := c.vm.readLog(0) // The next read reports a missing log.
	if boots := FirmwareBanner.FindAllIndex(log, -1); boots != nil {
		c.offset = int64(boots[len(boots)-1][0])
	}
}

// Reclaim waits for this boot's prompt. If a user left half a line, a running command or a shell, it gets back to the
// prompt from there.
func (c *Console) Reclaim(ctx context.Context) error {
	c.SkipToThisBoot()
	if _, _, err := c.Expect(ctx, Prompt); err != nil {
		return err
	}
	for keys := "\x03"; ; {
		c.SkipToNow()
		if err := c.Type(ctx, keys); err != nil {
			return err
		}
		// If a command ignores Ctrl-C, send it again.
		brief, cancel := context.WithTimeout(ctx, 3*time.Second)
		_, prompt, err := c.Expect(brief, anyPrompt)
		cancel()
		switch {
		case prompt == "monok8s> ":
			return nil
		case prompt == "# ":
			keys = "exit\r"
		case prompt == "=> ": // The node rebooted meanwhile, and our key stopped U-Boot.
			if err := c.Type(ctx, "boot\r"); err != nil {
				return err
			}
			return c.Reclaim(ctx)
		case ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded):
			return err
		default:
			keys = "\x03\r"
		}
	}
}

// ExitError is a console command's failure.
type ExitError struct{ Status int }

func (e *ExitError) Error() string { return "exit status " + strconv.Itoa(e.Status) }

// Enter types a line at the prompt, and reads on to the end of its echo.
func (c *Console) Enter(ctx context.Context, line string) error {
	if strings.ContainsFunc(line, func(r rune) bool { return r < ' ' }) {
		return fmt.Errorf("%q is not one line of plain text", line)
	}
	c.SkipToNow()
	if err := c.Type(ctx, line+"\r"); err != nil {
		return err
	}
	// The echo may be wrapped anywhere.
	var echo strings.Builder
	for _, r := range strings.ReplaceAll(line, " ", "") {
		echo.WriteString(`\s*` + regexp.QuoteMeta(string(r)))
	}
	_, _, err := c.Expect(ctx, regexp.MustCompile(echo.String()+` *\n`))
	return err
}

// Run enters a line and returns all that is printed before the next prompt,
// with an *ExitError if the command failed.
func (c *Console) Run(ctx context.Context, line string) (string, error) {
	if err := c.Enter(ctx, line); err != nil {
		return "", err
	}
	output, _, err := c.Expect(ctx, Prompt)
	if at := exitLine.FindStringSubmatchIndex(output); err == nil && at != nil {
		status, _ := strconv.Atoi(output[at[2]:at[3]]) // The pattern admits only digits.
		return output[:at[0]], &ExitError{status}
	}
	return output, err
}

// Tail returns the console's last lines with secrets hidden, followed by QEMU's own output.
func (vm *VM) Tail(lines int) string {
	log, err := vm.readLog(0)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimSpace(jsonOutput.ReplaceAllString(redact(plain(string(log))), "{...}")), "\n")
	return strings.TrimSpace(strings.Join(all[max(0, len(all)-lines):], "\n") + "\n" + vm.qemuOutput())
}
