package provision

import (
	"context"
	"fmt"
	"io"
	"os"

	"monok8s.io/monok8s/backup/destination"
	"monok8s.io/monok8s/backup/repository"
	"monok8s.io/monok8s/kubeadm/backup"
)

// scratchFile has no name, because it holds secrets that must not outlast the process.
func scratchFile() (*os.File, error) {
	file, err := os.CreateTemp("", "monok8s-restore")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

// OpenBackup returns the backup of a destination that repository.Choose picks.
func OpenBackup(
	ctx context.Context, from destination.Settings, which, key string,
) (*repository.Backup, repository.Summary, error) {
	store, all, err := ListBackups(ctx, from)
	if err != nil {
		return nil, repository.Summary{}, err
	}
	summary, err := repository.Choose(all, which)
	if err != nil {
		return nil, summary, fmt.Errorf("%s: %w", store, err)
	}
	opened, err := repository.Open(ctx, store, summary.ID, key)
	return opened, summary, err
}

// ListBackups returns all that a destination has.
func ListBackups(ctx context.Context, from destination.Settings) (destination.Store, []repository.Summary, error) {
	store, err := destination.Open(from)
	if err != nil {
		return nil, nil, fmt.Errorf("the destination %w", err)
	}
	if from.IsFolder() {
		if _, err := os.ReadDir(from.Place); err != nil {
			return nil, nil, fmt.Errorf("the destination is absent: %w", err)
		}
	}
	all, err := repository.List(ctx, store, "")
	return store, all, err
}

// ReadCluster writes a backup's etcd and keys as a backup file, and checks that.
func ReadCluster(
	ctx context.Context, from *repository.Backup, source repository.Source, to io.Writer,
) (b backup.Backup, err error) {
	archive, err := scratchFile()
	if err != nil {
		return b, err
	}
	defer archive.Close()
	if err := from.Extract(ctx, source, archive); err != nil {
		return b, err
	}
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		writer.CloseWithError(backup.Compress(writer, func(w io.Writer) error {
			_, err := io.Copy(w, archive)
			return err
		}))
	}()
	return backup.Parse(io.TeeReader(reader, to), io.Discard)
}
