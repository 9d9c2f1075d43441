package image

import (
	"context"
	"errors"
	"io"
	"log/slog"
)

// openPatch returns the release's head if the patch can be used, and otherwise nil. A fault of the patch is no error.
func (f *flash) openPatch(ctx context.Context, pace *pacer) (*head, error) {
	if f.options.Patch == "" {
		return nil, nil
	}
	if f.options.NeedsWholeDownload() {
		f.logFallback(errors.New("the release's checksum needs the whole file; give its index checksum"))
		return nil, nil
	}
	if err := f.checkServer(ctx); err != nil {
		return nil, err
	}
	f.patch.files.pace = pace
	if err := f.patch.open(ctx, f.options, f.src); err != nil && ctx.Err() == nil {
		f.logFallback(err)
		f.patch.close()
	}
	return f.patch.head, ctx.Err()
}

// applyPatch delivers the chunks that the patch gives, if one is open. A fault of the patch only ends it early.
func (f *flash) applyPatch(ctx context.Context, local *localCopies, deliver func(*piece) error) error {
	if f.patch.head == nil {
		return nil
	}
	defer f.patch.close()
	local.tree = f.patch.tree
	var deliveryErr error
	err := f.patch.unpack(ctx, f.options, func(p *piece) error {
		if !p.reused {
			f.progress.Patched += int64(len(p.data))
		}
		deliveryErr = deliver(p)
		return deliveryErr
	})
	if err == nil || deliveryErr != nil {
		return err
	}
	// If the link is down, the patch is not at fault, and the next try goes on with it.
	if err := f.checkServer(ctx); err != nil {
		return err
	}
	f.logFallback(err)
	return nil
}

// checkServer returns an error unless the release file can be read.
func (f *flash) checkServer(ctx context.Context) error {
	_, err := io.Copy(io.Discard, io.LimitReader(f.src.reader(ctx, 0, 1), 1))
	return err
}

func (f *flash) logFallback(reason error) {
	slog.Info("fetching chunks, because the patch can't be used", "patch", Redact(f.options.Patch), "reason", reason)
}
