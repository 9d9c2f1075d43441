package bootenv

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/internal/durable"
)

// A release updates the boot script without touching the boot partition. It stores its script in the bootstate
// partition, and the installed script runs that one if the status beside it says so. If that script returns, or has
// used up its tries, the installed script boots the node.
const (
	scriptStatusOffset = 12 * mib
	scriptOffset       = scriptStatusOffset + 64<<10
	scriptRoom         = 32 << 10

	// scriptArg is the kernel argument that says which script has booted the node.
	scriptArg = "monok8s.script"
	// updatedScript is the value of scriptArg after a boot through the updated script. The installed script
	// passes its scriptID, or nothing if it takes no updates.
	updatedScript = "updated"
)

// scriptStatus says whether the installed script runs the updated one. It does so for a status of good, and once for
// each try: it appends spent to the status first, so that a script that hangs or resets can't keep the node down.
type scriptStatus string

const (
	noScript  scriptStatus = "none"
	firstTry  scriptStatus = "first"
	secondTry scriptStatus = "second"
	good      scriptStatus = "good"
	discarded scriptStatus = "discarded"
	spent                  = "-spent"
)

var scriptStatuses = []scriptStatus{noScript, firstTry, firstTry + spent, secondTry, secondTry + spent, good, discarded}

var errScriptTooLong = fmt.Errorf("a boot script must be shorter than %d KiB", scriptRoom>>10)

// ScriptState says whether a node boots with its release's boot script.
type ScriptState string

// The states of a release's script.
const (
	ScriptInUse     ScriptState = "in-use"
	ScriptPending   ScriptState = "pending"
	ScriptFailed    ScriptState = "failed"
	ScriptDiscarded ScriptState = "discarded"
	ScriptFixed     ScriptState = "fixed"
)

// Explain describes the state for a user.
func (s ScriptState) Explain() string {
	switch s {
	case ScriptInUse:
		return "the node boots with this release's boot script"
	case ScriptPending:
		return "the next boot that is no trial tries this release's boot script"
	case ScriptFailed:
		return "this release's boot script did not bring the node up, so the node boots with the installed one; " +
			`upgrade to a release that fixes it, or accept that with "ctl bootenv script --discard"`
	case ScriptDiscarded:
		return "this release's boot script was discarded, so the node boots with the installed one"
	}
	return `the installed boot script takes no updates; "ctl bootenv script --reinstall" replaces it with one that does`
}

func scriptID(script []byte) string { return fmt.Sprintf("%.8x", sha256.Sum256(script)) }

// nextStatus decides what becomes of a stored script that is the release's. ranIt is true if it booted this kernel.
func nextStatus(status scriptStatus, ranIt bool) (scriptStatus, ScriptState) {
	switch {
	case status == noScript:
		return firstTry, ScriptPending
	case status == firstTry || status == secondTry:
		return status, ScriptPending
	case status == discarded:
		return status, ScriptDiscarded
	case ranIt:
		return good, ScriptInUse
	case status == firstTry+spent:
		return secondTry, ScriptPending // A power cut may have ended the first try.
	}
	return status, ScriptFailed
}

// scriptPlan is what UpdateScript does with a release's script.
type scriptPlan struct {
	state ScriptState
	// status is the one to set. store is true if the script must be written first.
	status scriptStatus
	store  bool
}

// planScript writes nothing. booted is the value of scriptArg.
func (s Store) planScript(f *os.File, script []byte, booted string) (scriptPlan, error) {
	if booted == scriptID(script) {
		return scriptPlan{state: ScriptInUse, status: noScript}, nil
	}
	stored, err := s.statusOf(f, script)
	status, state := nextStatus(stored, booted == updatedScript)
	if state == ScriptPending && s.readCopies(f).newest().state.Trial != NoSlot {
		status = noScript // See postponeScript.
	}
	return scriptPlan{state: state, status: status, store: stored == noScript}, err
}

// ScriptState reports what UpdateScript would return, and writes nothing.
func (s Store) ScriptState(script []byte, commandLine string) (state ScriptState, err error) {
	booted := KernelArg(commandLine, scriptArg)
	if booted == "" {
		return ScriptFixed, nil
	}
	err = s.locked(os.O_RDONLY, unix.LOCK_SH, func(f *os.File) error {
		plan, err := s.planScript(f, script, booted)
		state = plan.state
		return err
	})
	return state, err
}

// UpdateScript makes script the one that later boots use. Call it only once this boot has proved to work, on a
// committed slot. commandLine is the kernel's.
func (s Store) UpdateScript(script []byte, commandLine string) (state ScriptState, err error) {
	booted := KernelArg(commandLine, scriptArg)
	if booted == "" {
		return ScriptFixed, nil
	}
	err = s.locked(os.O_RDWR, unix.LOCK_EX, func(f *os.File) error {
		plan, err := s.planScript(f, script, booted)
		if err == nil && plan.store {
			err = s.storeScript(f, script)
		}
		if err != nil {
			return err
		}
		state = plan.state
		return s.setScriptStatus(f, plan.status)
	})
	if err != nil {
		return "", fmt.Errorf("update the boot script: %w", err)
	}
	return state, nil
}

// postponeScript takes back the try of a new script, for a trial. If both were in one boot, each would be blamed for the
// other's faults. UpdateScript gives the script a new try later.
func (s Store) postponeScript(f *os.File) error {
	for _, status := range []scriptStatus{firstTry, secondTry} {
		if holds(f, s.Offset+scriptStatusOffset, s.statusBlock(status)) {
			return s.setScriptStatus(f, noScript)
		}
	}
	return nil
}

// DiscardScript makes later boots use the installed script, until a release brings another than the stored one.
func (s Store) DiscardScript() error {
	return s.locked(os.O_RDWR, unix.LOCK_EX, func(f *os.File) error { return s.setScriptStatus(f, discarded) })
}

// ClearScript removes an updated script, as an install must.
func (s Store) ClearScript() error {
	return s.locked(os.O_RDWR, unix.LOCK_EX, func(f *os.File) error { return s.setScriptStatus(f, noScript) })
}

// CheckScript returns an error if a release's script could not be stored.
func (s Store) CheckScript(script []byte) error {
	_, err := s.packScript(script)
	return err
}

// packScript returns the scriptRoom bytes that hold a script.
func (s Store) packScript(script []byte) ([]byte, error) {
	packed := s.format().pack(script)
	if len(packed) > scriptRoom {
		return nil, errScriptTooLong
	}
	return append(packed, make([]byte, scriptRoom-len(packed))...), nil
}

func (s Store) statusBlock(status scriptStatus) []byte {
	return s.format().environment("mks_status", string(status))
}

// statusOf returns noScript unless script is the stored one, and its status is undamaged.
func (s Store) statusOf(f *os.File, script []byte) (scriptStatus, error) {
	packed, err := s.packScript(script)
	if err != nil || !holds(f, s.Offset+scriptOffset, packed) {
		return noScript, err
	}
	for _, status := range scriptStatuses {
		if holds(f, s.Offset+scriptStatusOffset, s.statusBlock(status)) {
			return status, nil
		}
	}
	return noScript, nil
}

// storeScript turns the stored script off first, so that the loader never runs half of one.
func (s Store) storeScript(f *os.File, script []byte) error {
	packed, err := s.packScript(script)
	if err == nil {
		err = s.setScriptStatus(f, noScript)
	}
	if err != nil {
		return err
	}
	return durable.WriteAt(f, s.Offset+scriptOffset, packed)
}

// setScriptStatus writes nothing if the disk has that status already.
func (s Store) setScriptStatus(f *os.File, status scriptStatus) error {
	if holds(f, s.Offset+scriptStatusOffset, s.statusBlock(status)) {
		return nil
	}
	return durable.WriteAt(f, s.Offset+scriptStatusOffset, s.statusBlock(status))
}

// holds is false for bytes that can't be read. Writing them again either repairs them, or fails.
func holds(f *os.File, at int64, want []byte) bool {
	found := make([]byte, len(want))
	_, err := f.ReadAt(found, at)
	return err == nil && bytes.Equal(found, want)
}
