package agent

import (
	"flag"
	"fmt"
	"testing"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/bootenv"
	"monok8s.io/monok8s/upgrade"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the power cuts")
	seedCount = flag.Uint64("seeds", 4, "how many seeds to run")
)

func TestPowerCutAfterEachWriteOfAnUpgrade(t *testing.T) {
	w := newWorld(t, *firstSeed)
	// So that the slot to be overwritten holds a release that would load.
	w.order(w.ship(1, sound))
	w.live(noCut)
	restore := w.snapshot()
	for i, f := range flaws {
		release, calls := w.ship(2+i, f), 1
		for cut := true; cut; calls++ {
			restore()
			w.order(release)
			w.tell("seed %d: %s, with a cut after %d writes and syncs", *firstSeed, f, calls)
			if cut = w.live(calls); cut {
				w.live(noCut)
			}
			w.checkSettled()
			if f == sound {
				w.must(w.phase == v1alpha1.ProgressCompleted && w.Boot.Manifest.Version == release.order.Version,
					"one cut spoiled a sound release")
			} else {
				w.must(w.phase == v1alpha1.ProgressFailed && w.LastAttempt().Phase == upgrade.RolledBack &&
					w.LastAttempt().Reason != "", "no reason is on record")
				w.must(w.tries <= bootenv.Tries, "a broken release had a second trial")
			}
		}
		t.Logf("%s: %d cuts", f, calls-2)
		w.must(calls > 20, "the rig saw only %d writes and syncs", calls)
	}
}

func TestNodeOutlastsAnyRunOfCutsAndRot(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(t, seed)
			random := w.rig.Random
			for revision := 1; revision <= 15; revision++ {
				f := sound
				if random.IntN(2) == 0 {
					f = flaws[random.IntN(len(flaws))]
				}
				w.story = nil
				w.tell("r%d is %s", revision, f)
				w.order(w.ship(revision, f))
				lost := false
				for cuts := random.IntN(30); cuts > 0 && w.live(1+random.IntN(1+random.IntN(40))); cuts-- {
					if n := random.IntN(20); n < 3 {
						w.tell("the boot state rots: %d", n)
						w.Corrupt(n != 0, n != 1)
						_, err := w.Boot.Disk.State().Read()
						lost = lost || err != nil
					}
				}
				w.live(noCut)
				w.checkSettled()
				if !lost {
					w.must((w.phase == v1alpha1.ProgressCompleted) == (w.Boot.Manifest.Version == w.ordered.order.Version),
						"the cluster was told %s", w.phase)
				}
			}
		})
	}
}
