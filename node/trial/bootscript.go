//go:build linux

package trial

import (
	"context"
	"errors"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/internal/boot"
)

// updateScript gives later boots the release's boot script. It runs once the boot has finished, and so after the
// commit.
func (b *BootState) updateScript(context.Context) error {
	script, commandLine, err := boot.Script(b.Host.Root)
	if errors.Is(err, boot.ErrNoScript) {
		return nil
	} else if err != nil {
		return err
	}
	state, err := b.Host.Boot.Disk.State().UpdateScript(script, commandLine)
	b.scriptFailed.Store(state == bootenv.ScriptFailed)
	if state == bootenv.ScriptPending {
		b.Host.Say("The next boot that is no trial tries this release's boot script")
	}
	return err
}

// scriptProblems asks the disk again, because `ctl bootenv script --discard` ends the problem.
func (b *BootState) scriptProblems() []string {
	if !b.scriptFailed.Load() {
		return nil
	}
	script, commandLine, err := boot.Script(b.Host.Root)
	if err != nil {
		return []string{err.Error()}
	}
	if state, _ := b.Host.Boot.Disk.State().ScriptState(script, commandLine); state == bootenv.ScriptDiscarded {
		return nil
	}
	return []string{bootenv.ScriptFailed.Explain()}
}
