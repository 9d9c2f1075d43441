package image

import (
	"fmt"

	"golang.org/x/time/rate"
)

// Profile says how hard a flash may drive a disk that others are using.
type Profile string

// The profiles. The empty one is Fast.
const (
	// Fast has no limit.
	Fast Profile = "fast"
	// Balanced writes, and reads back, at most 64 MiB a second.
	Balanced Profile = "balanced"
	// Safe writes, and reads back, at most 16 MiB a second.
	Safe Profile = "safe"
)

// Validate says why Flash would refuse p.
func (p Profile) Validate() error {
	_, err := p.pace()
	return err
}

// pace is a profile in numbers.
type pace struct {
	limiter *rate.Limiter
	// flushEvery bounds what waits in the page cache. Without that the limit
	// would hold only for memory, and the disk would get it all in one burst.
	flushEvery int64
}

func (p Profile) pace() (pace, error) {
	switch p {
	case Fast, "":
		return pace{rate.NewLimiter(rate.Inf, 0), 128 << 20}, nil
	case Balanced:
		return pace{rate.NewLimiter(64<<20, maxChunkSize), 8 << 20}, nil
	case Safe:
		return pace{rate.NewLimiter(16<<20, maxChunkSize), 2 << 20}, nil
	}
	return pace{}, fmt.Errorf("%q is not a flash profile; use fast, balanced or safe", string(p))
}
