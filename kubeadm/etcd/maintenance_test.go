package etcd

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// The API tier runs Maintenance on real members.
func TestWhatMaintenanceIsDue(t *testing.T) {
	const mib = 1 << 20
	now := time.Now()
	db := func(size, inUse int64, alarms ...string) Usage {
		return Usage{Size: size * mib, InUse: inUse * mib, Quota: 1000 * mib, Revision: 7, Alarms: alarms}
	}
	lately := Maintenance{compactedAt: now.Add(-time.Minute), defragmentedAt: now.Add(-time.Minute), revision: 7}
	slowly := lately
	slowly.took, slowly.defragmentedAt = time.Minute, now.Add(-3*time.Minute)
	down := Usage{Error: "no answer"}
	for name, c := range map[string]struct {
		last       Maintenance
		members    []Usage
		compact    bool
		defragment int
	}{
		"a small database is left alone":      {Maintenance{}, []Usage{db(90, 10)}, false, 0},
		"one that is mostly unused is tidied": {Maintenance{}, []Usage{db(300, 100), db(110, 100)}, false, 1},
		"but only once a day":                 {lately, []Usage{db(300, 100)}, false, 0},
		"and not while a member is down":      {Maintenance{}, []Usage{db(300, 100), down}, false, 0},
		"near the quota, history is dropped":  {Maintenance{}, []Usage{db(750, 740)}, true, 0},
		"and what that frees is given back":   {lately, []Usage{db(750, 600)}, false, 1},
		"unless that would pause the cluster": {lately, []Usage{db(750, 600), down}, false, 0},
		"which a full one is worth":           {lately, []Usage{db(1000, 600, "NOSPACE"), down}, true, 1},
		"a full one is tried after a change":  {Maintenance{}, []Usage{db(1000, 999, "NOSPACE")}, true, 1},
		"but not over and over":               {lately, []Usage{db(1000, 999, "NOSPACE")}, true, 0},
		"unless another member did shrink":    {lately, []Usage{db(1000, 999, "NOSPACE"), db(50, 50, "NOSPACE")}, true, 1},
		"a long rewrite earns a long rest":    {slowly, []Usage{db(900, 100)}, false, 0},
		"but not while etcd is full":          {slowly, []Usage{db(1000, 100, "NOSPACE")}, true, 1},
		"damaged data is not rewritten":       {Maintenance{}, []Usage{db(1000, 100, "NOSPACE", "CORRUPT")}, false, 0},
	} {
		due := c.last.plan(c.members, now)
		assert.Equal(t, c.compact, due.compact, name)
		assert.Len(t, due.defragment, c.defragment, name)
	}
}
