//go:build linux

package machine

import (
	"context"
	"strings"
	"time"

	"monok8s.io/monok8s/internal/retry"
	"monok8s.io/monok8s/node/host"
	"monok8s.io/monok8s/node/tasks"
	"monok8s.io/monok8s/status"
)

// Watch starts to look for extra disks that drop out, and gives pods those that come late.
func (s *Storage) Watch() {
	const every = 10 * time.Second
	s.Host.Tasks.StartLoop(tasks.Loop{
		Name: "watching the extra disks", Run: s.check, Every: every, Retry: retry.Every(every), Grace: time.Minute,
	})
}

func (s *Storage) isLost(m mounted) bool {
	return !m.Cover && m.Device+m.Serial != "" && s.Linux.DiskIsGone(s.Host.Path(m.MountPoint))
}

func (s *Storage) check(ctx context.Context) error {
	if !s.mounting.TryLock() {
		return nil // The check of a disk may take an hour.
	}
	defer s.mounting.Unlock()
	have, _ := s.load() // The step reports that.
	for i, m := range have {
		if s.isLost(m) {
			s.Remount()
		} else if m.Late {
			if err := s.restartUsers(ctx, m.MountPoint); err != nil {
				return err
			}
			have[i].Late = false
			return s.save(have)
		}
	}
	return nil
}

func (s *Storage) restartUsers(ctx context.Context, dir string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*host.CallTimeout)
	defer cancel()
	pods, err := s.StopContainersUsing(ctx, dir)
	if err == nil && len(pods) > 0 {
		// Act reports its own failure.
		_ = s.Host.Act(status.PodsRestarted, dir, "%s has its disk now, so these start again: %s", dir,
			strings.Join(pods, ", "))
	}
	return err
}
