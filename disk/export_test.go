package disk

import (
	"os"

	"monok8s.io/monok8s/bootenv/board"
)

// The tests are outside this package, because disktest imports it.
var (
	MakeFAT     = makeFAT
	Verify      = verify
	MakeScratch = makeScratch
)

// WriteFixedTable writes a table whose GUIDs are always the same.
func WriteFixedTable(f *os.File, diskSize int64) error {
	var id guid
	return newTable(diskSize, board.Board{SlotMiB: 1024}, func() guid { id[0]++; return id }).write(f)
}
