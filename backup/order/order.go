// Package order is what `ctl install --restore` leaves on a disk, so that the node brings back its volumes.
package order

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"monok8s.io/monok8s/backup/destination"
	"monok8s.io/monok8s/backup/repository"
)

const (
	// Format is the version of an Order.
	Format = 1
	// magic starts a skippable frame of zstd. The backup of the cluster, if there is one, follows that frame.
	magic    = 0x184D2A5D
	maxFrame = 1 << 20
)

var errDamaged = errors.New("the order to restore volumes is damaged")

// Order names a backup. It holds the owner's key, so the node erases it as soon as the restore has ended.
type Order struct {
	Format      int                  `json:"format"`
	Destination destination.Settings `json:"destination"`
	Backup      repository.ID        `json:"backup"`
	Key         string               `json:"key"`
}

// Frame returns the bytes that go before the backup of the cluster.
func (o Order) Frame() []byte {
	o.Format = Format
	body, _ := json.Marshal(o) // These are plain structs.
	head := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, magic), uint32(len(body)))
	return append(head, body...)
}

// Cut reads the frame from the start of what an install has stored. It returns nil if there is none.
func Cut(stored *bufio.Reader) (*Order, error) {
	head, err := stored.Peek(8)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("looking for an order to restore volumes: %w", err)
	}
	if len(head) < 8 || binary.LittleEndian.Uint32(head) != magic {
		return nil, nil
	}
	size := binary.LittleEndian.Uint32(head[4:])
	if size > maxFrame {
		return nil, errDamaged
	}
	frame, o := make([]byte, 8+size), new(Order)
	if _, err := io.ReadFull(stored, frame); err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	switch err := json.Unmarshal(frame[8:], o); { // Its error could quote the key.
	case o.Format > Format:
		return nil, fmt.Errorf("the order to restore volumes has format %d, and this release reads %d", o.Format, Format)
	case err != nil || o.Format != Format:
		return nil, errDamaged
	}
	return o, nil
}
