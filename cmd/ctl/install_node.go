package main

import (
	"fmt"
	"slices"
	"strings"

	"monok8s.io/monok8s/config"
	"monok8s.io/monok8s/disk"
	"monok8s.io/monok8s/internal/boot"
	"monok8s.io/monok8s/internal/text"
)

// installFromNode completes the options of an install that lacks --disk or --image, which only a node can.
func installFromNode(opts *disk.InstallOptions, hasConfig bool) error {
	record, err := boot.Read()
	switch {
	case err != nil:
		return err
	case record == nil:
		return usagef("--disk and --image are required")
	case opts.Disk == "":
		return usagef("--disk is required; %s", describeDisks(disk.List(), record.Disk.Path))
	case opts.Checksum != "":
		return usagef("--checksum needs --image")
	}
	// An image file could only be in the node's memory or on the stick, and is more likely a mistyped device.
	if !strings.HasPrefix(opts.Disk, "/dev/") {
		return usagef("--disk %s is not a device; %s", opts.Disk, describeDisks(disk.List(), record.Disk.Path))
	}
	opts.Running = &disk.RunningSlot{Disk: record.Disk, Slot: record.Slot}
	if !hasConfig {
		opts.Config, err = record.Disk.BootFiles(config.IsConfigFile)
	}
	return err
}

// describeDisks lists the disks that a node could be installed on.
func describeDisks(disks []disk.Device, bootDisk string) string {
	var lines []string
	for _, d := range disks {
		if d.Path != bootDisk {
			lines = append(lines, fmt.Sprintf("\n  %-14s %9s  %s", d.Path, text.Bytes(d.Size), describeDisk(d)))
		}
	}
	if lines == nil {
		return "this machine has no disk but the one that it runs from"
	}
	return "this machine's other disks are:" + strings.Join(lines, "")
}

// describeDisk gives what tells a disk from another of the same size.
func describeDisk(d disk.Device) string {
	facts := slices.DeleteFunc([]string{d.Model, d.Serial, "with " + d.Contents()}, func(s string) bool { return s == "" })
	return text.Printable(strings.Join(facts, ", "))
}

// describeTarget gives the size of the disk that an install overwrites, and more if it is one of this machine's.
func describeTarget(path string, size int64) string {
	for _, d := range disk.List() {
		if d.Path == path {
			return fmt.Sprintf("%s, %s", text.Bytes(size), describeDisk(d))
		}
	}
	return text.Bytes(size).String()
}
