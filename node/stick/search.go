//go:build linux

package stick

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"monok8s.io/monok8s/image"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/internal/text"
)

const (
	releaseSuffix = ".img.zst"
	// These limit the work that a stick can cause.
	maxEntries, maxReleases = 10000, 32
	// spareRoom is what the copy of a release must leave free on the data partition.
	spareRoom = 64 << 20
)

// search looks through one stick for the newest release that the node can take.
type search struct {
	disks   Disks
	running manifest.Manifest
	trusted []image.PublicKey
	history trials
	// mountPoint is an empty folder, and copyPath the file that the release is copied to.
	mountPoint, copyPath string

	remarks []remark
}

// offer is a file that claims to be a release which suits the node.
type offer struct {
	volume, name string
	manifest.Manifest
}

// run returns the release that it has verified and copied, or nil. The copy lets the stick be pulled out while the
// inactive slot, which holds the release to roll back to, is overwritten.
func (s *search) run(ctx context.Context, stick Disk) *image.Info {
	var offers []offer
	for _, volume := range stick.Volumes[:min(len(stick.Volumes), maxVolumes)] {
		s.withMounted(volume, func() error {
			found, err := s.list(ctx, volume)
			offers = append(offers, found...)
			return err
		})
	}
	slices.SortStableFunc(offers, func(a, b offer) int { return b.Version.Compare(a.Version) })
	for _, o := range offers {
		var copied *image.Info
		s.withMounted(o.volume, func() (err error) {
			copied, err = s.copy(ctx, o)
			return err
		})
		if copied != nil {
			return copied
		}
	}
	return nil
}

func (s *search) withMounted(volume string, work func() error) {
	unmount, err := s.disks.Mount(volume, s.mountPoint)
	if err == nil {
		err = work()
		unmount()
	}
	if err != nil {
		s.remarkOn(err)
	}
}

func (s *search) remarkOn(err error) {
	message := strings.ReplaceAll(err.Error(), s.mountPoint+"/", "")
	s.remarks = append(s.remarks, remark{text: message, fault: !errors.Is(err, errNotForUs)})
}

func (s *search) list(ctx context.Context, volume string) (offers []offer, err error) {
	names, err := releaseFiles(s.mountPoint)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", volume, err)
	}
	for _, name := range names {
		claimed, err := image.Peek(ctx, filepath.Join(s.mountPoint, name))
		if err == nil && claimed == nil {
			err = fmt.Errorf("%s: it is plain zstd, not a signed release", name)
		}
		if err != nil {
			s.remarkOn(err)
		} else if why := passOver(*claimed, s.running, s.history); why != nil {
			s.remarks = append(s.remarks, remark{text: name + ": " + why.text, fault: why.fault})
		} else {
			offers = append(offers, offer{volume, name, *claimed})
		}
	}
	return offers, nil
}

// releaseFiles leaves out links, which could lead to the node's own files, and the "._" twins that macOS writes.
func releaseFiles(dir string) (names []string, err error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	entries, err := folder.ReadDir(maxEntries + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	for _, entry := range entries {
		name := entry.Name()
		if entry.Type().IsRegular() && name[0] != '.' && strings.HasSuffix(strings.ToLower(name), releaseSuffix) {
			names = append(names, name)
		}
	}
	if len(entries) > maxEntries {
		return nil, fmt.Errorf("it %w, because its top folder has more than %d entries", errNotForUs, maxEntries)
	} else if len(names) > maxReleases {
		return nil, fmt.Errorf("it has more than %d releases; remove some", maxReleases)
	}
	slices.Sort(names)
	return names, nil
}

// copy verifies the file first, so that only a signed release takes room on the data partition.
func (s *search) copy(ctx context.Context, o offer) (*image.Info, error) {
	path := filepath.Join(s.mountPoint, o.name)
	info, err := image.Inspect(ctx, path, s.trusted)
	if err != nil {
		return nil, err
	}
	if idOf(info.Manifest) != idOf(o.Manifest) {
		return nil, fmt.Errorf("%s changed while it was read", o.name)
	}
	if err := durable.MkdirAll(filepath.Dir(s.copyPath)); err != nil {
		return nil, err
	}
	if room := durable.Room(filepath.Dir(s.copyPath)); room < info.FileSize+spareRoom {
		return nil, fmt.Errorf("the data partition has %s free, and a copy of %s needs %s",
			text.Bytes(room), o.name, text.Bytes(info.FileSize+spareRoom))
	}
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		err = durable.Write(s.copyPath, 0o600, func(copied *os.File) error {
			_, err := io.CopyN(copied, file, info.FileSize)
			return err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("copying %s: %w", o.name, err)
	}
	return &info, nil
}

// summary returns one remark for all of them, with the faults first.
func (s *search) summary() remark {
	const most = 3
	if len(s.remarks) == 0 {
		return remark{text: "it has no *" + releaseSuffix + " file in its top folder"}
	}
	var faults, others []string
	for _, r := range s.remarks {
		if r.fault {
			faults = append(faults, r.text)
		} else {
			others = append(others, r.text)
		}
	}
	texts := append(faults, others...)
	if len(texts) > most {
		texts = append(texts[:most], fmt.Sprintf("and %d more", len(texts)-most))
	}
	return remark{text: strings.Join(texts, "; "), fault: len(faults) > 0}
}
