// Package disk owns a node's disk: its partition table, the FAT boot partition,
// the slots with their verity trees, and the making of the data partition.
package disk

import (
	"fmt"
	"io"
	"os"

	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/bootenv/board"
	"monok8s.io/monok8s/internal/durable"
)

// Format is the version of the layout.
const Format = 1

const (
	mib        = 1 << 20
	sectorSize = 512
	blockSize  = 4096

	// firmwareSize is the start of the disk, which belongs to the board.
	firmwareSize  = board.FirmwareEnd
	bootSize      = bootenv.DiskOffset - firmwareSize
	bootStateSize = 16 * mib
	slotsOffset   = bootenv.DiskOffset + bootStateSize
	minDataSize   = 128 * mib
)

// partitionNames are the GPT names, in the order of the partitions' numbers.
var partitionNames = [...]string{"boot", "bootstate", "slot-a", "slot-b", "data"}

// Partition is a part of the disk. Offset and Size are in bytes.
type Partition struct {
	Number int   `json:"number"`
	Offset int64 `json:"offset"`
	Size   int64 `json:"size"`
	// Device is the partition's node, such as /dev/vda3. In an image file it has none.
	Device string `json:"device,omitempty"`
}

// Layout says where things are on the device or image file at Path.
type Layout struct {
	Path      string    `json:"path"`
	Boot      Partition `json:"boot"`
	BootState Partition `json:"bootState"`
	SlotA     Partition `json:"slotA"`
	SlotB     Partition `json:"slotB"`
	Data      Partition `json:"data"`
	// GRUB is true if the boot state is in GRUB's format.
	GRUB bool `json:"grub,omitempty"`
}

// Read returns the layout of a device or image file.
func Read(path string) (Layout, error) {
	l, _, err := read(path)
	return l, err
}

func read(path string) (Layout, table, error) {
	f, size, err := openSized(path, os.O_RDONLY)
	if err != nil {
		return Layout{}, table{}, err
	}
	defer f.Close()
	t, err := readTable(f, size)
	if err == nil {
		err = t.checkLayout()
	}
	if err != nil {
		return Layout{}, table{}, fmt.Errorf("%s is not a monok8s disk: %w", path, err)
	}
	l := t.layout(path)
	devices := partitionDevices(f)
	for _, p := range l.partitions() {
		p.Device = devices[p.Offset]
	}
	return l, t, nil
}

// Slot returns a slot's partition, or the zero Partition if slot is neither A nor B.
func (l Layout) Slot(slot bootenv.Slot) Partition {
	switch slot {
	case bootenv.A:
		return l.SlotA
	case bootenv.B:
		return l.SlotB
	}
	return Partition{}
}

// Extent says where to read and write a partition. It prefers the partition's
// own device, because the whole disk has a separate page cache that goes stale.
func (l Layout) Extent(p Partition) (path string, offset int64) {
	if p.Device != "" {
		return p.Device, 0
	}
	return l.Path, p.Offset
}

// State returns the disk's boot state.
func (l Layout) State() bootenv.Store {
	path, offset := l.Extent(l.BootState)
	return bootenv.Store{Path: path, Offset: offset, GRUB: l.GRUB}
}

func (l *Layout) partitions() []*Partition {
	return []*Partition{&l.Boot, &l.BootState, &l.SlotA, &l.SlotB, &l.Data}
}

// view calls use with a reader of one partition.
func (l Layout) view(p Partition, use func(*io.SectionReader) error) error {
	path, offset := l.Extent(p)
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return use(io.NewSectionReader(f, offset, p.Size))
}

// readAt fills data from an offset in a partition.
func (l Layout) readAt(p Partition, at int64, data []byte) error {
	return l.view(p, func(r *io.SectionReader) error {
		_, err := r.ReadAt(data, at)
		return err
	})
}

// write puts data at an offset in a partition, and flushes it.
func (l Layout) write(p Partition, at int64, data []byte) error {
	path, offset := l.Extent(p)
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	return durable.WriteAt(f, offset+at, data)
}

// openSized opens a device or file. Stat gives no size for a device.
func openSized(path string, flag int) (*os.File, int64, error) {
	f, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return nil, 0, err
	}
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		f.Close()
		return nil, 0, err
	}
	return f, size, nil
}

func (t table) layout(path string) Layout {
	l := Layout{Path: path, GRUB: t.entries[1].Type == grubStateType}
	for i, p := range l.partitions() {
		e := t.entries[i]
		*p = Partition{Number: i + 1, Offset: e.First * sectorSize, Size: (e.Last - e.First + 1) * sectorSize}
	}
	return l
}

func (t table) checkLayout() error {
	free := int64(firmwareSize / sectorSize)
	for i, name := range partitionNames {
		if i >= len(t.entries) || t.entries[i].Name != entryName(name) {
			return fmt.Errorf("partition %d is not named %q", i+1, name)
		}
		e := t.entries[i]
		if e.First < free || e.Last < e.First || e.Last > t.header.LastUsable {
			return fmt.Errorf("partition %d is out of place", i+1)
		}
		free = e.Last + 1
	}
	if state := t.entries[1]; state.Type != bootStateType && state.Type != grubStateType ||
		state.First*sectorSize != bootenv.DiskOffset || (state.Last-state.First+1)*sectorSize < bootStateSize {
		return fmt.Errorf("its bootstate partition is not that of disk format %d", Format)
	}
	return nil
}

// minDiskSize leaves a MiB for the backup table.
func minDiskSize(slotSize int64) int64 { return slotsOffset + 2*slotSize + minDataSize + mib }

// newTable lays out a disk of at least minDiskSize.
func newTable(diskSize int64, b board.Board, newID func() guid) table {
	// A desktop that mounted a slot would write to it, and so break its verity.
	const bootable, readOnly, noAutomount = 1 << 2, 1 << 60, 1 << 63
	count, bootType, stateType, slotSize := entryCount, basicDataType, bootStateType, b.SlotMiB*mib
	if len(b.BootFiles.Files) > 0 {
		count = usualEntryCount
	}
	if b.Loader == board.LoaderGRUB {
		bootType, stateType = efiSystemType, grubStateType
	}
	t := emptyTable(newID(), count)
	at := int64(firmwareSize)
	for i, p := range []struct {
		kind       guid
		size       int64
		attributes uint64
	}{
		{bootType, bootSize, bootable},
		{stateType, bootStateSize, noAutomount},
		{linuxType, slotSize, readOnly | noAutomount},
		{linuxType, slotSize, readOnly | noAutomount},
		{linuxType, minDataSize, noAutomount},
	} {
		t.entries[i] = entry{
			Type: p.kind, ID: newID(), First: at / sectorSize, Last: (at+p.size)/sectorSize - 1,
			Attributes: p.attributes, Name: entryName(partitionNames[i]),
		}
		at += p.size
	}
	return t.grown(diskSize)
}
