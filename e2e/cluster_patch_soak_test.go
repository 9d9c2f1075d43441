//go:build e2e && soak

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSoakRolloutOfFourFetchesOnePatch(t *testing.T) {
	published := publishNext(t, "--patch-from", firstRelease(t).File(t))
	assert.Less(t, uplinkBytes(t, published, 3), int64(150_000), "the release's index alone is larger")
}
