//go:build linux

package machine

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"monok8s.io/monok8s/internal/paths"
	"monok8s.io/monok8s/internal/reserve"
	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/internal/text"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
)

const (
	// The room is released piece by piece, because the pod that filled the disk may take a piece too. The kubelet
	// evicts the pods within releaseEvery.
	sparePieces, releaseEvery = 4, 2 * time.Minute
	// fullBelow is how much etcd's database grows at a time.
	fullBelow = 16 << 20
	// A piece has enough inodes to start the control plane's pods.
	pieceInodes, fewInodes = 500, 100
	// The room is less than the 5% below which the kubelet evicts, so that pods stay away once it is released. It is
	// taken again only if that leaves twice as much free.
	sparePercent, refillPercent = 4, 10
)

// SpareRoomCalls is what SpareRoom needs of Linux.
type SpareRoomCalls interface {
	UsageCalls
	// Allocate makes a folder that takes room and inodes on the disk, without writing any data.
	Allocate(dir string, size int64, inodes int) error
}

// SpareRoom holds room on the data partition in empty files, and deletes them when the partition is full. That is for
// etcd, which runs in a container and so can't use ext4's reserved blocks.
type SpareRoom struct {
	Host  *host.Host
	Linux SpareRoomCalls

	releasedAt time.Time
}

// Watch starts the task. Under another init, the disk is the system's to manage.
func (s *SpareRoom) Watch() {
	if s.Host.Hosted() || s.Host.Boot.DataError != "" || s.Host.Release.Kubernetes == nil {
		return
	}
	s.Host.Tasks.StartLoop(tasks.Loop{
		Name: "holding spare room on the data partition", Run: s.check, StartNow: true, Every: usageEvery,
		Retry: retry.Backoff{First: usageEvery, Max: time.Minute},
	})
}

func (s *SpareRoom) check(context.Context) error {
	space, err := s.Linux.Space(s.Host.Path(paths.State))
	if err != nil || space.ReadOnly { // Usage reports a read-only partition.
		return err
	}
	size := min(reserve.Disk, space.Size*sparePercent/100) / sparePieces
	full := space.Free < fullBelow || space.Inodes > 0 && space.FreeInodes < fewInodes
	manyInodes := 100*space.FreeInodes >= refillPercent*space.Inodes
	for i := range sparePieces {
		piece := filepath.Join(paths.SpareRoom, fmt.Sprint(i))
		switch held := s.Host.Exists(piece); {
		case held && full && time.Since(s.releasedAt) >= releaseEvery:
			return s.release(piece, size)
		// The release that a trial falls back on may not know these files, and would never delete them.
		case !held && manyInodes && 100*(space.Free-size) >= refillPercent*space.Size && !s.Host.Updater().MayFallBack():
			if err := s.Linux.Allocate(s.Host.Path(piece), size, pieceInodes); err != nil {
				return err
			}
			space.Free -= size
		}
	}
	return nil
}

func (s *SpareRoom) release(piece string, size int64) error {
	if err := os.RemoveAll(s.Host.Path(piece)); err != nil {
		return err
	}
	s.releasedAt = time.Now()
	_ = s.Host.Act(status.RoomReleased, "data", // Act reports its own failure.
		"the data partition was full, so the node released %s of its spare room", text.Bytes(size))
	return nil
}
