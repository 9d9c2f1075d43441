package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/image/manifest"
	"monok8s.io/monok8s/internal/buildinfo"
	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/rootfs/payload"
)

const (
	extension = ".img.zst"
	// diskImageSize fits every card and stick that is sold as 8 GB, and leaves a VM room for a cluster.
	diskImageSize = 7 << 30
)

type platform struct{ os, arch string }

// dist is one folder of downloads.
type dist struct {
	source    string // the checkout
	ctl       string // its ctl, for this machine
	out       string
	platforms []platform
	buildArgs []string // further flags for each `ctl image build`
	// diskImages adds an installed disk for each release.
	diskImages bool
	log        io.Writer
}

// write fills a new folder, and only then puts it in the place of the old one.
func (d dist) write(ctx context.Context, releases []release) error {
	notes, err := leftOut(releases)
	if err != nil {
		return err
	}
	partial := d.out + ".partial"
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(partial) }()
	if err := d.fill(ctx, partial, releases); err != nil {
		return err
	}
	if err := os.RemoveAll(d.out); err != nil {
		return err
	}
	if err := os.Rename(partial, d.out); err != nil {
		return err
	}
	fmt.Fprintln(d.log, "Wrote", d.out)
	for _, note := range notes {
		fmt.Fprintln(d.log, note)
	}
	return nil
}

func (d dist) fill(ctx context.Context, dir string, releases []release) error {
	service, err := os.ReadFile(filepath.Join(d.source, "rootfs", "openrc", "monok8s"))
	if err != nil {
		return err
	}
	if err := durable.WriteFile(filepath.Join(dir, "monok8s.openrc"), service, 0o755); err != nil {
		return err
	}
	var m manifest.Manifest
	for _, r := range releases {
		if m, err = d.addRelease(ctx, dir, r); err != nil {
			return fmt.Errorf("the release for %s: %w", r.board(), err)
		}
	}
	for _, p := range d.platforms {
		name := "ctl-" + p.os + "-" + p.arch
		fmt.Fprintln(d.log, "Building", name)
		stamps := buildinfo.Stamps(m.Version, m.Revision, m.BuildTime)
		program, err := payload.Builder{Source: d.source, OS: p.os, Arch: p.arch}.Ctl(ctx, stamps...)
		if err != nil {
			return err
		}
		if err := durable.WriteFile(filepath.Join(dir, name), program, 0o755); err != nil {
			return err
		}
	}
	return writeSums(dir)
}

func (d dist) addRelease(ctx context.Context, dir string, r release) (manifest.Manifest, error) {
	var built struct {
		File     string
		Manifest manifest.Manifest
	}
	// Build in a subfolder: ctl picks the file's name, so in dir a second release could replace the first.
	buildDir := filepath.Join(dir, "building")
	args := []string{"image", "build", "--board", r.board(), "--source", d.source, "--out", buildDir + "/", "-o", "json"}
	args = slices.Concat(args, r.flags.Args(), d.buildArgs)
	result, err := command.Command{Name: d.ctl, Args: args, Log: d.log}.Run(ctx)
	if err != nil {
		return built.Manifest, err
	}
	if err := json.Unmarshal(result, &built); err != nil {
		return built.Manifest, fmt.Errorf("reading what ctl image build printed: %w", err)
	}
	name := strings.TrimSuffix(filepath.Base(built.File), extension) + r.suffix + extension
	if err := os.Rename(built.File, filepath.Join(dir, name)); err != nil {
		return built.Manifest, err
	}
	if err := os.Remove(buildDir); err != nil {
		return built.Manifest, err
	}
	if d.diskImages {
		if err := addDiskImage(ctx, r.board(), filepath.Join(dir, name)); err != nil {
			return built.Manifest, err
		}
	}
	catalog := filepath.Join(dir, "catalog"+r.suffix+".yaml")
	_, err = command.Run(ctx, d.ctl, "catalog", "add", catalog, filepath.Join(dir, name), "--url", name, "--stable")
	return built.Manifest, err
}

// addDiskImage installs a release on a sparse file beside it, unless writing that to the board's disk would destroy
// its firmware.
func addDiskImage(ctx context.Context, boardName, release string) error {
	b, err := board.Get(boardName)
	if err != nil || b.HasFirmwareOnDisk() {
		return err
	}
	path := strings.TrimSuffix(release, extension) + ".disk.img"
	if err := disk.Install(ctx, disk.InstallOptions{Disk: path, Image: release, Size: diskImageSize}); err != nil {
		return err
	}
	return os.Chmod(path, 0o644) // It has no config, and so no secret.
}

// writeSums lists every file, in the format of sha256sum.
func writeSums(dir string) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var sums []byte
	for _, file := range files {
		f, err := os.Open(filepath.Join(dir, file.Name()))
		if err != nil {
			return err
		}
		hash := sha256.New()
		_, err = io.Copy(hash, f)
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", hash.Sum(nil), file.Name())
	}
	return durable.WriteFile(filepath.Join(dir, "SHA256SUMS"), sums, 0o644)
}
