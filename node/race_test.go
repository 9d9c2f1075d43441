//go:build linux && race

package node

import "runtime"

// All timers of a synctest bubble share one context of the race detector. If two threads use that at once, the detector
// crashes (go.dev/issue/78156), and these stories have enough timers for that. One thread still finds races.
func init() { runtime.GOMAXPROCS(1) }
