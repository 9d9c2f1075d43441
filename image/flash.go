package image

import (
	"context"
	"crypto/sha256"
	"errors"
	"net/http"
	"time"

	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/outbound"
	"monok8s.io/monok8s/internal/retry"
)

// FlashOptions say what to flash, where to write it, and how to verify it.
type FlashOptions struct {
	// Source is a file or an http(s) URL. Dest is a block device or a file.
	Source, Dest string
	// Login is for the server of a URL.
	Login outbound.Login
	// Neighbour, if set, is the client for a Source that is not a release file but an Unpacked.
	Neighbour *http.Client
	// Offset and Room bound the part of Dest that may be written. A Room of 0
	// runs to the end of a device, and is unbounded for a file. With neither,
	// a file ends up exactly as long as the image.
	Offset, Room int64
	// Checksum is of the whole file. IndexChecksum is checked in its place if
	// given. A URL needs one of them, or Trusted.
	Checksum, IndexChecksum string
	// Trusted, unless empty, holds the only keys whose releases are accepted.
	Trusted []PublicKey
	Profile Profile
	// Reuse lists where to copy chunks from. Naming Dest avoids rewriting the chunks that are in place. A download
	// that is verified by Checksum still fetches them.
	Reuse []Extent
	// Patch, if set, is a file or URL that may hold a patch from one of Reuse to the release. If it can't be used,
	// Flash logs why, and goes on with chunks.
	Patch string
	// TempDir is where a patch may unpack image layers. By default it is the system's temporary folder.
	TempDir string
	// Checkpoint, if set, is called with a download's progress from time to time, and when it fails. A later flash
	// that gets the value as Resume skips that part.
	Checkpoint func(Checkpoint) error
	Resume     Checkpoint
	// StallTimeout is how long a server may send nothing before Flash reconnects. Zero means 30 seconds.
	StallTimeout time.Duration
	// Accept may refuse a release before anything is written. It isn't called for plain zstd, which has no manifest.
	Accept func(manifest.Manifest) error
	// KeepHead, if set, is given the head of the release's file once the flash has succeeded. NewUnpacked takes it.
	KeepHead func([]byte)
	// Progress is called on Flash's own goroutine, after each chunk.
	Progress func(Progress)
}

// NeedsWholeDownload reports whether the whole file must be fetched despite Reuse, because the checksum covers all of
// it.
func (o FlashOptions) NeedsWholeDownload() bool {
	return isURL(o.Source) && o.Checksum != "" && o.IndexChecksum == ""
}

// isDest reports whether an extent is where the image will be written.
func (o FlashOptions) isDest(e Extent) bool { return SameFile(e.Path, o.Dest) && e.Offset == o.Offset }

// Progress counts a flash's bytes.
type Progress struct {
	// Size is the size of the image. For plain zstd that doesn't state it, it is 0 until the end.
	Size int64 `json:"size"`
	// Done is how much of the image is in place, and Verified how much has been read back.
	Done     int64 `json:"done"`
	Verified int64 `json:"verified"`
	// Fetched is what came from the source and the patch, compressed.
	Fetched int64 `json:"fetched"`
	// Reused is how much of the image came from FlashOptions.Reuse, or was in place at Resume.
	Reused int64 `json:"reused"`
	// Patched is how much of the image was rebuilt with FlashOptions.Patch.
	Patched int64 `json:"patched,omitempty"`
	// Written excludes the bytes that Dest already had in the right place.
	Written int64 `json:"written"`
}

// Flash writes a release's image to Dest, and reads it back. After a failure Dest is either untouched, or has zeros
// for its first 4 KiB. Errors that a retry can't fix are retry.Permanent. No error contains a URL's secrets.
func Flash(ctx context.Context, o FlashOptions) (Progress, error) {
	f := flash{options: o}
	err := f.run(ctx)
	return f.progress, withSource(o.Source, err)
}

type flash struct {
	options      FlashOptions
	requirements requirements
	src          *source
	dest         *target
	patch        patch
	progress     Progress
}

func (f *flash) run(ctx context.Context) (err error) {
	o := f.options
	if o.Offset < 0 || o.Room < 0 {
		return retry.Permanent(errors.New("the destination's offset and room can't be negative"))
	}
	pace, err := o.Profile.pacer()
	if err != nil {
		return retry.Permanent(err)
	}
	if f.requirements, err = newRequirements(o); err != nil {
		return retry.Permanent(err)
	}
	partial := len(o.Reuse) > 0 && !o.NeedsWholeDownload() || o.Resume.Chunks > 0
	f.src, err = openSource(o.Source, sourceOptions{
		sum: f.requirements.file != nil, partial: partial, stall: o.StallTimeout, login: o.Login, neighbour: o.Neighbour,
	})
	if err != nil {
		return err
	}
	defer f.src.close()
	defer func() { f.progress.Fetched = f.fetched() }()
	defer f.patch.close()

	var start []byte
	h, err := f.openPatch(ctx, pace)
	if h == nil && err == nil {
		h, start, err = readHead(ctx, f.src)
	}
	if err != nil {
		return err
	}
	if err := f.admit(ctx, h); err != nil {
		return err
	}
	if f.dest, err = openTarget(o, pace); err != nil {
		return err
	}
	defer f.dest.close()
	if h != nil {
		err = f.copyChunks(ctx, h)
	} else {
		err = f.copyPlain(ctx, start)
	}
	if err != nil {
		return err
	}
	f.progress.Size = f.progress.Done
	err = f.dest.commit(ctx, func(verified int64) {
		f.progress.Verified = verified
		f.report()
	})
	if err != nil {
		return err
	}
	f.report()
	if h != nil && o.KeepHead != nil {
		o.KeepHead(h.frame())
	}
	return nil
}

// admit runs every check that needs no write.
func (f *flash) admit(ctx context.Context, h *head) error {
	remote := f.src.web != nil
	if err := f.requirements.checkHead(h, remote); err != nil {
		return retry.Permanent(err)
	}
	// Check a local file first. Reading it twice is cheap, and a mistyped checksum then doesn't destroy a slot.
	if f.requirements.file != nil && !remote {
		first := source{file: f.src.file, sum: sha256.New()}
		if err := f.checkFile(ctx, &first, toEnd); err != nil {
			return err
		}
	}
	if h != nil && f.options.Accept != nil {
		return retry.Permanent(f.options.Accept(h.manifest))
	}
	return nil
}

func (f *flash) checkFile(ctx context.Context, src *source, limit int64) error {
	if f.requirements.file == nil {
		return nil
	}
	got, err := src.checksum(ctx, limit)
	if err != nil {
		return err
	}
	return src.contentError(f.requirements.checkFile(got))
}

func (f *flash) copyChunks(ctx context.Context, h *head) error {
	x := h.index
	f.progress.Size = x.imageSize()
	if err := f.dest.checkRoom(f.progress.Size); err != nil {
		return err
	}
	f.dest.spans = make([]span, 0, len(x.chunks))
	f.report()
	local := localCopies{pace: f.dest.out.pace}
	defer local.close()
	checkpoints := f.newCheckpoints(h)
	deliver := func(p *piece) error {
		local.tree.add(x.chunks[p.number].span, p.data)
		if p.reused {
			f.progress.Reused += int64(len(p.data))
		}
		if err := f.put(ctx, x.chunks[p.number].span, p.data, p.inPlace); err != nil {
			return err
		}
		return checkpoints.reached(ctx, p)
	}
	err := f.applyPatch(ctx, &local, deliver)
	if err == nil && len(f.dest.spans) < len(x.chunks) {
		err = f.fetchChunks(ctx, h, &local, deliver)
	}
	if err != nil {
		// Save what has arrived for the next try. If that fails, more is fetched again, so only err is reported.
		if ctx := context.WithoutCancel(ctx); f.dest.out.drain(ctx) == nil {
			_ = checkpoints.flush(ctx)
		}
		return err
	}
	// Read only one byte too many, in case a server states no length and never stops.
	return f.checkFile(ctx, f.src, x.fileSize()+1)
}

// fetchChunks delivers the chunks that are still missing, from local copies or from the source.
func (f *flash) fetchChunks(ctx context.Context, h *head, local *localCopies, deliver func(*piece) error) error {
	if err := local.find(ctx, f.options, h.chunks); err != nil {
		return err
	}
	local.resume(f.options, f.src, h)
	local.derive(f.options, h)
	return unpack(ctx, f.src, h.index, len(f.dest.spans), local, deliver)
}

func (f *flash) copyPlain(ctx context.Context, start []byte) error {
	f.progress.Size = plainSize(start)
	if err := f.dest.checkRoom(f.progress.Size); err != nil {
		return err
	}
	err := unpackPlain(ctx, f.src, start, func(s span, data []byte) error {
		if s.end() > f.progress.Size {
			f.progress.Size = 0 // It was only the first frame's.
		}
		return f.put(ctx, s, data, false)
	})
	if err != nil {
		return err
	}
	return f.checkFile(ctx, f.src, toEnd)
}

func (f *flash) put(ctx context.Context, s span, data []byte, inPlace bool) error {
	if err := f.dest.put(ctx, s, data, inPlace); err != nil {
		return err
	}
	f.progress.Done += s.size
	f.report()
	return nil
}

func (f *flash) fetched() int64 { return f.src.fetched.Load() + f.patch.fetched() }

func (f *flash) report() {
	f.progress.Fetched, f.progress.Written = f.fetched(), f.dest.written
	if f.options.Progress != nil {
		f.options.Progress(f.progress)
	}
}
