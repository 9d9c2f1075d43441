package qemutest

import (
	"flag"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/bootenv/board"
)

var boardFlag = flag.String("board", board.QEMU, "the board that runs in QEMU, unless a test names one")

// boardOfTest holds the calls of UseBoard, by the test's name.
var boardOfTest sync.Map

// UseBoard overrides the flag -board for a top-level test and its subtests.
func UseBoard(t *testing.T, name string) { boardOfTest.Store(t.Name(), name) }

// Board returns the board of each Release that names none.
func Board(t *testing.T) board.Board {
	t.Helper()
	test, _, _ := strings.Cut(t.Name(), "/")
	name, _ := boardOfTest.LoadOrStore(test, *boardFlag)
	b, err := board.Get(name.(string))
	require.NoError(t, err)
	return b
}
