//go:build linux

package stick

import (
	"fmt"

	"monok8s.io/monok8s/image/manifest"
)

// remark says why a file or a volume is not used.
type remark struct {
	text string
	// fault is set if whoever plugged the stick in must have expected an upgrade.
	fault bool
}

// passOver returns why a release is not for this node now, or nil if it is. It goes by what the file claims to be.
// The slot updater checks the release again.
func passOver(offered, running manifest.Manifest, history trials) *remark {
	earlier, wasTried := history.find(idOf(offered))
	next, now := offered.Version, running.Version
	switch {
	case offered.Board != running.Board:
		return &remark{text: fmt.Sprintf("it is for the board %q, and this is %s", offered.Board, running.Board)}
	case next == now:
		return &remark{text: fmt.Sprintf("%s is running already", now)}
	case next.Compare(now) < 0:
		return &remark{text: fmt.Sprintf("%s is older than the running %s", next, now)}
	case wasTried && earlier.Committed:
		return &remark{text: fmt.Sprintf("the node has run %s and was rolled back, so it is not tried again", next)}
	case wasTried:
		return &remark{text: "it is not tried again, because " + earlier.Outcome, fault: true}
	case running.Kubernetes != nil && (next.Major != now.Major || next.Minor > now.Minor+1):
		return &remark{text: fmt.Sprintf("Kubernetes moves one minor at a time, so %s needs a release of v%d.%d first",
			next, now.Major, now.Minor+1), fault: true}
	}
	return nil
}
