package main

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/internal/text"
)

// progressBar shows the progress of a flash. On a terminal it redraws one line. Elsewhere it prints a line every few
// seconds, so that short work prints nothing.
type progressBar struct {
	w        io.Writer
	label    string
	terminal bool
	next     time.Time
	latest   image.Progress
	// width is the length of the longest line drawn, which the next line must overwrite.
	width int
}

const (
	// redrawEvery leaves a serial line mostly idle.
	redrawEvery = 200 * time.Millisecond
	logEvery    = 5 * time.Second
)

func newProgressBar(w io.Writer, label string) *progressBar {
	f, ok := w.(*os.File)
	b := &progressBar{w: w, label: label, terminal: ok && term.IsTerminal(int(f.Fd()))}
	if !b.terminal {
		b.next = time.Now().Add(logEvery)
	}
	return b
}

func (b *progressBar) update(p image.Progress) {
	b.latest = p
	switch now := time.Now(); {
	case now.Before(b.next):
	case b.terminal:
		b.next = now.Add(redrawEvery)
		b.draw()
	default:
		b.next = now.Add(logEvery)
		fmt.Fprintln(b.w, b.line())
	}
}

// done draws the bar a last time, and ends its line. It may be called twice.
func (b *progressBar) done() {
	if b.width > 0 {
		b.draw()
		fmt.Fprintln(b.w)
		b.width = 0
	}
}

func (b *progressBar) draw() {
	line := b.line()
	b.width = max(b.width, len(line))
	fmt.Fprintf(b.w, "\r%-*s", b.width, line)
}

func (b *progressBar) line() string {
	const cells = 20
	p := b.latest
	if p.Size == 0 {
		return fmt.Sprintf("%s %s", b.label, text.Bytes(p.Done))
	}
	done, stage := p.Done, ""
	if p.Verified > 0 {
		done, stage = p.Verified, " read back"
	}
	done = min(done, p.Size)
	return fmt.Sprintf("%s [%-*s] %3d%% of %s%s",
		b.label, cells, strings.Repeat("#", int(cells*done/p.Size)), 100*done/p.Size, text.Bytes(p.Size), stage)
}

// uploadBar is one bar for the uploads to several nodes, which all have the same size.
type uploadBar struct {
	mu   sync.Mutex
	bar  *progressBar
	sent []int64
}

func newUploadBar(w io.Writer, nodes int) *uploadBar {
	return &uploadBar{bar: newProgressBar(w, "Sending"), sent: make([]int64, nodes)}
}

// reporter returns the function that takes the progress of one node's upload.
func (u *uploadBar) reporter(node int) func(done, size int64) {
	return func(done, size int64) {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.sent[node] = done
		total := image.Progress{Size: size * int64(len(u.sent))}
		for _, sent := range u.sent {
			total.Done += sent
		}
		u.bar.update(total)
		if done == size { // That node's output begins now.
			u.bar.done()
		}
	}
}
