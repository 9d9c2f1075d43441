package supervise

import (
	"runtime"

	"github.com/prometheus/procfs"
)

// ActivityOf asks the kernel about a process. One that has gone shows no activity.
func ActivityOf(pid int) (activity Activity) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return activity
	}
	if load, err := proc.LoadAvg(); err == nil {
		activity.MachineBusy = load.Load1 > float64(runtime.NumCPU())
	}
	threads, _ := proc.AllThreads(pid) // Without threads there is no work.
	for _, thread := range threads {
		if stat, err := thread.Stat(); err == nil {
			activity.Work += uint64(stat.UTime + stat.STime + stat.MajFlt)
			activity.Waiting = activity.Waiting || stat.State == "R" || stat.State == "D"
		}
	}
	return activity
}
