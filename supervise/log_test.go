package supervise

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func openLog(t *testing.T, dir string) *Log {
	log, err := OpenLog(dir, "svc")
	require.NoError(t, err)
	t.Cleanup(func() { log.Close() })
	return log
}

func read(t *testing.T, tail Tail) (lines []string) {
	require.NoError(t, tail.Each(t.Context(), func(line string) error {
		lines = append(lines, line)
		return nil
	}))
	return lines
}

func TestChattyServicesLogStaysBoundedAndInWholeLines(t *testing.T) {
	dir, line := t.TempDir(), strings.Repeat("x", 999)
	log := openLog(t, dir)
	fmt.Fprint(log, strings.Repeat("y", 3*maxLogFile), "\n")
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for range 50 {
				fmt.Fprint(log, strings.Repeat(line+"\n", 60))
			}
		})
	}
	writers.Wait()

	files, _ := filepath.Glob(dir + "/*")
	require.Len(t, files, 2)
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		assert.LessOrEqual(t, len(data), maxLogFile)
		assert.Empty(t, strings.ReplaceAll(string(data), line+"\n", ""))
	}
}

func TestLastLinesSpanRestartsAndRotations(t *testing.T) {
	dir := t.TempDir()
	fmt.Fprint(openLog(t, dir), strings.Repeat("x", maxLogFile-6), "\none\n")
	fmt.Fprint(openLog(t, dir), "two\nunfinished")
	require.FileExists(t, dir+"/svc.log.1")

	assert.Equal(t, []string{"one", "two", "unfinished"}, read(t, Tail{Dir: dir, Name: "svc", Lines: 3}))
	assert.Len(t, read(t, Tail{Dir: dir, Name: "svc", Lines: -1}), 4)
	assert.Empty(t, read(t, Tail{Dir: dir, Name: "svc"}))
}

func TestFollowerMissesNothingAtARotation(t *testing.T) {
	dir := t.TempDir()
	log := openLog(t, dir)
	fmt.Fprint(log, strings.Repeat("x", maxLogFile-12), "\none\ntw")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var got []string
	require.NoError(t, Tail{Dir: dir, Name: "svc", Lines: 1, Follow: true}.Each(ctx, func(line string) error {
		switch got = append(got, line); line {
		case "one":
			fmt.Fprint(log, "o\nthree\n")
		case "three":
			cancel()
		}
		return nil
	}))
	assert.Equal(t, []string{"one", "two", "three"}, got)
	assert.FileExists(t, dir+"/svc.log.1")
}

func TestLogWaitsForADiskThatCannotBeWritten(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "logs")
	require.NoError(t, os.WriteFile(dir, nil, 0o644))
	log, err := OpenLog(dir, "svc")
	require.NoError(t, err)
	defer log.Close()
	_, err = log.Write([]byte("lost\n"))
	require.Error(t, err)

	require.NoError(t, os.Remove(dir))
	_, err = log.Write([]byte("kept\n"))
	require.NoError(t, err)
	data, err := os.ReadFile(filepath.Join(dir, "svc.log"))
	require.NoError(t, err)
	assert.Equal(t, "kept\n", string(data))
}

func TestLastWordsAreThoseBeforeTheLastExitAndAnyStackTrace(t *testing.T) {
	const ended = "monok8s: a ended (exit status 2)\n"
	for log, want := range map[string]string{
		"one\ntwo\n\n" + ended + "three\n":                "two",
		"one\npanic: why\n\nmain.main()\n" + ended:        "panic: why",
		"panic: earlier\n" + ended + "one\ntwo\n" + ended: "two",
	} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "a.log"), []byte(log), 0o600))
		assert.Equal(t, want, LastWords(t.Context(), dir, "a"))
	}
}
