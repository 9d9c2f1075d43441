package repository

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"slices"
	"strings"
	"sync"

	"filippo.io/age"

	"monok8s.io/monok8s/backup/destination"
	"monok8s.io/monok8s/internal/durable"
)

// senders is how many packs are compressed and sent at once.
const senders = 2

// packer gathers chunks in packs, and sends those in the background.
type packer struct {
	store      destination.Store
	series     string
	recipients []age.Recipient
	cache      cache

	open    *openPack
	free    chan *openPack
	sealers chan *sealer
	sending sync.WaitGroup

	mu sync.Mutex
	// holding keeps packs on the node's disk, while that has spare bytes free. held has the chunks of each.
	holding bool
	spare   int64
	held    map[string][]chunk
	sent    int64
	failure error
}

type openPack struct {
	name   string
	data   []byte
	chunks []chunk
}

// SendError means that the destination has failed, and not the source that was being saved.
type SendError struct{ error }

func (e SendError) Unwrap() error { return e.error }

func (p *packer) start() {
	p.free, p.sealers, p.held = make(chan *openPack, senders+1), make(chan *sealer, senders), map[string][]chunk{}
	for range senders + 1 {
		p.free <- new(openPack)
	}
	for range senders {
		p.sealers <- new(sealer)
	}
}

func (p *packer) failed() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.failure
}

func (p *packer) add(ctx context.Context, data []byte, hash sum) (location, error) {
	if p.open != nil && len(p.open.data)+len(data) > packSize {
		p.close(ctx)
	}
	if p.open == nil {
		p.open = <-p.free
		*p.open = openPack{name: strings.ToLower(rand.Text()[:20]), data: slices.Grow(p.open.data[:0], packSize)}
	}
	at := location{p.open.name, int32(len(p.open.data)), int32(len(data))}
	p.open.data, p.open.chunks = append(p.open.data, data...), append(p.open.chunks, chunk{location: at, Sum: hash})
	return at, p.failed()
}

func (p *packer) close(ctx context.Context) {
	full, s := p.open, <-p.sealers
	p.open = nil
	p.sending.Go(func() {
		sealed, err := s.seal(full.data, p.recipients)
		name, chunks := full.name, full.chunks
		p.free <- full
		if err == nil && !p.writeHeld(name, sealed, chunks) {
			err = p.send(ctx, name, sealed, chunks)
		}
		p.mu.Lock()
		if err != nil && p.failure == nil {
			p.failure = SendError{err}
		}
		p.mu.Unlock()
		p.sealers <- s
	})
}

// writeHeld puts a pack on the node's disk instead of sending it, and reports whether it has.
func (p *packer) writeHeld(name string, sealed []byte, chunks []chunk) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.holding || durable.Room(string(p.cache)) < p.spare {
		return false
	}
	if os.WriteFile(p.cache.held(name), sealed, 0o600) != nil {
		_ = os.Remove(p.cache.held(name)) // A part of it would take room on a disk that is full.
		return false
	}
	p.held[name] = chunks
	return true
}

func (p *packer) send(ctx context.Context, name string, sealed []byte, chunks []chunk) error {
	if err := p.store.Put(ctx, packObject(p.series, name), sealed); err != nil {
		return err
	}
	p.cache.note(name, chunks)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sent += int64(len(sealed))
	return nil
}

func (p *packer) hold(holding bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.holding = holding
}

// drain returns once the destination has every pack that is closed.
func (p *packer) drain(ctx context.Context) error {
	p.sending.Wait()
	for name, chunks := range p.held {
		sealed, err := os.ReadFile(p.cache.held(name))
		if err == nil {
			err = p.send(ctx, name, sealed, chunks)
		}
		if err = cmp.Or(err, os.Remove(p.cache.held(name))); err != nil {
			p.failure = SendError{err}
			break
		}
		delete(p.held, name)
	}
	return p.failure
}
