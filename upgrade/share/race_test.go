//go:build race

package share

import "runtime"

// node/race_test.go says why.
func init() { runtime.GOMAXPROCS(1) }
