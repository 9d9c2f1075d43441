package repository

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"filippo.io/age"

	"monok8s.io/monok8s/backup/destination"
	"monok8s.io/monok8s/internal/text"
)

// batchSize is how many entries and chunks are read together. A pack is fetched once for each batch that needs it.
const batchSize = 50000

// DamageError means that reading again won't help.
type DamageError struct{ Object, Problem string }

func (e DamageError) Error() string {
	return fmt.Sprintf("the object %s %s", text.Printable(e.Object), e.Problem)
}

// Backup is one that is open for reading.
type Backup struct {
	Manifest
	store      destination.Store
	identities []age.Identity
}

// Open reads a backup's manifest with the text of a key file.
func Open(ctx context.Context, store destination.Store, id ID, key string) (*Backup, error) {
	identities, err := ParseKey(key)
	if err != nil {
		return nil, err
	}
	b, object := &Backup{store: store, identities: identities}, id.object(manifestSuffix)
	data, err := b.fetch(ctx, object)
	if errors.Is(err, errWrongKey) {
		return nil, b.whyLocked(ctx, id)
	} else if err != nil {
		return nil, err
	}
	if b.Manifest, err = parseManifest(id, data); err != nil {
		return nil, err
	}
	return b, nil
}

func parseManifest(id ID, data []byte) (m Manifest, _ error) {
	switch err := json.Unmarshal(data, &m); {
	case m.Format > Format:
		return m, fmt.Errorf("%s has format %d, and this ctl reads %d; use a newer one", id, m.Format, Format)
	case err != nil || m.Format != Format || m.ID != id || m.Config == nil:
		return m, DamageError{id.object(manifestSuffix), "is not the manifest of this backup"}
	}
	return m, nil
}

// whyLocked tells a wrong key from a manifest with a damaged header, because age gives one error for both.
func (b *Backup) whyLocked(ctx context.Context, id ID) error {
	plain, _ := b.store.Get(ctx, id.object(summarySuffix)) // Without a summary, the key is the likelier cause.
	sealed, err := b.store.Get(ctx, id.object(manifestSuffix))
	if s := parseSummary(id, plain); err == nil && s.Damage == "" && s.ManifestSum != sha256.Sum256(sealed) {
		return DamageError{id.object(manifestSuffix), "is damaged: it doesn't have the checksum that its summary gives"}
	}
	return fmt.Errorf("the key doesn't open %s; it needs the secret key of one of the node's spec.backup.recipients", id)
}

func (b *Backup) fetch(ctx context.Context, object string) ([]byte, error) {
	sealed, err := b.store.Get(ctx, object)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, DamageError{object, "is missing from " + b.store.String()}
	} else if errors.Is(err, destination.ErrTooLarge) {
		return nil, DamageError{object, "is damaged: " + destination.ErrTooLarge.Error()}
	} else if err != nil {
		return nil, err
	}
	data, err := unseal(sealed, b.identities)
	// Once a key has opened the manifest, it must open the rest.
	if err != nil && (b.Config != nil || !errors.Is(err, errWrongKey)) {
		return nil, DamageError{object, "is damaged: " + text.Printable(text.Truncate(err.Error(), 200))}
	}
	return data, err
}

// pack is the content of one.
type pack struct {
	object string
	data   []byte
}

func (b *Backup) fetchPack(ctx context.Context, name string) (p pack, err error) {
	if !filepath.IsLocal(name) {
		return p, DamageError{b.ID.object(manifestSuffix), "names a pack outside the destination"}
	}
	p.object = packObject(b.ID.Series(), name)
	p.data, err = b.fetch(ctx, p.object)
	return p, err
}

func (p pack) cut(c chunk) ([]byte, error) {
	if start, end := int(c.Offset), int(c.Offset)+int(c.Size); start >= 0 && start <= end && end <= len(p.data) &&
		sha256.Sum256(p.data[start:end]) == c.Sum {
		return p.data[start:end], nil
	}
	return nil, DamageError{p.object, "doesn't have the data that the backup expects"}
}

// visitor is told of a source's content, in batches. Any of its functions may be nil.
type visitor struct {
	// begin comes first for each entry. It may leave the entry out.
	begin func(*entry) (skip bool, err error)
	// write gets the chunks in no order.
	write func(e *entry, at int64, data []byte) error
	// end gets the entries of a batch, once they have all their data.
	end func([]*entry) error
}

// read goes on after a pack that is damaged, so that its error names all of them. No batch ends from then on.
func (b *Backup) read(ctx context.Context, s Source, v visitor) error {
	if s.Error != "" {
		return DamageError{string(b.ID), fmt.Sprintf("lacks %s: %s", s, text.Printable(s.Error))}
	}
	var batch []*entry
	var damage []error
	size := 0
	finish := func() error {
		found, err := b.readBatch(ctx, batch, v)
		if damage = append(damage, found...); err == nil && damage == nil && v.end != nil {
			err = v.end(batch)
		}
		batch, size = nil, 0
		return err
	}
	err := b.walk(ctx, s, func(e *entry) error {
		if v.begin != nil {
			if skip, err := v.begin(e); skip || err != nil {
				return err
			}
		}
		if batch, size = append(batch, e), size+1+len(e.Chunks); size >= batchSize {
			return finish()
		}
		return ctx.Err()
	}, ignoreEntry)
	if err == nil {
		err = finish()
	}
	return cmp.Or(err, errors.Join(damage[:min(len(damage), 10)]...))
}

func (b *Backup) readBatch(ctx context.Context, batch []*entry, v visitor) (damage []error, err error) {
	type piece struct {
		*entry
		chunk chunk
	}
	pieces := map[string][]piece{}
	for _, e := range batch {
		for _, c := range e.Chunks {
			pieces[c.Pack] = append(pieces[c.Pack], piece{e, c})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(pieces)) {
		p, err := b.fetchPack(ctx, name)
		for _, one := range pieces[name] {
			var data []byte
			if err == nil {
				data, err = p.cut(one.chunk)
			}
			if err == nil && v.write != nil {
				err = v.write(one.entry, one.chunk.At, data)
			}
		}
		if _, isDamage := errors.AsType[DamageError](err); isDamage {
			damage = append(damage, err)
		} else if err != nil {
			return damage, err
		}
	}
	return damage, nil
}

// Verify reads all of a source, and checks every byte. It also checks that the summary protects its packs from pruning.
func (b *Backup) Verify(ctx context.Context, s Source, summary Summary) error {
	isListed := func(chunks []chunk) error {
		if slices.ContainsFunc(chunks, func(c chunk) bool { return summary.Packs[c.Pack] == 0 }) {
			return DamageError{b.ID.object(summarySuffix), cmp.Or(summary.Damage, "doesn't list all of the backup's packs")}
		}
		return nil
	}
	err := b.read(ctx, s, visitor{begin: func(e *entry) (bool, error) { return false, isListed(e.Chunks) }})
	return cmp.Or(err, isListed(s.Tree))
}

// Find returns the source of a kind with a name. Of several volumes that have had one claim, it returns the newest.
func (b *Backup) Find(kind Kind, name string) (Source, bool) {
	for _, s := range slices.Backward(b.Sources) {
		if s.Kind == kind && s.Name == name {
			return s, true
		}
	}
	return Source{}, false
}

// Extract writes the one file of a Cluster source.
func (b *Backup) Extract(ctx context.Context, s Source, to io.WriterAt) error {
	return b.read(ctx, s, visitor{write: func(_ *entry, at int64, data []byte) error {
		_, err := to.WriteAt(data, at)
		return err
	}})
}
