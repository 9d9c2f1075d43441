package upgrade

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"monok8s.io/monok8s/disk/disktest"
)

func TestMemoKeepsItsFormat(t *testing.T) {
	id := idOf(disktest.Manifest("v1.36.3"))
	assert.EqualValues(t, "c126f918a46e38ba", id)
	all := memo{previous: "01", rescue: "02", restore: "03"}
	assert.Equal(t, "previous:01,rescue:02,restore:03", all.String())
	assert.Equal(t, all, parseMemo("later:thing,"+all.String()))
}
