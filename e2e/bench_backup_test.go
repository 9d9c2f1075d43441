//go:build e2e && bench

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/backup/backuptest"
	"monok8s.io/monok8s/backup/destination"
	"monok8s.io/monok8s/backup/repository"
)

// The data is 2 GB: small files of 10 kB on average, and databases.
const (
	backupFiles     = 40_000
	backupDatabases = 4
	backupPages     = 48_828
	backupPageSize  = 8192
)

// backupRig is a folder with the "data", and the program that backs it up.
type backupRig struct {
	t      *testing.T
	dir    string
	key    *age.HybridIdentity
	noise  *rand.ChaCha8
	random *rand.Rand
	// words is a vocabulary, and login a line of bash that exports the bucket's login.
	words []string
	login string
}

func newBackupRig(t *testing.T) *backupRig {
	key, err := age.GenerateHybridIdentity()
	require.NoError(t, err)
	r := &backupRig{t: t, dir: t.TempDir(), key: key, noise: rand.NewChaCha8([32]byte{})}
	r.random = rand.New(r.noise)
	for range 4096 {
		r.words = append(r.words, fmt.Sprintf("%x ", r.random.Uint64()>>r.random.IntN(48)))
	}
	bash(t, ".", "go build -o %s/backup ./testdata/backup", r.dir)
	r.addFiles(0, backupFiles)
	for i := range backupDatabases {
		r.writePages(i, 0, backupPages)
	}
	return r
}

// content is like a photo one time in four, and otherwise like text.
func (r *backupRig) content(size int) []byte {
	data := make([]byte, size)
	if r.random.IntN(4) == 0 {
		_, _ = r.noise.Read(data)
		return data
	}
	for at := 0; at < size; {
		at += copy(data[at:], r.words[r.random.IntN(1<<r.random.IntN(13))])
	}
	return data
}

func (r *backupRig) writeFile(number int) {
	path := fmt.Sprintf("%s/data/files/%d/%d/file-%d", r.dir, number/5000, number/100, number)
	require.NoError(r.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(r.t, os.WriteFile(path, r.content(int(r.random.ExpFloat64()*10_000)), 0o644))
}

func (r *backupRig) addFiles(from, to int) {
	for number := from; number < to; number++ {
		r.writeFile(number)
	}
}

func (r *backupRig) writePages(database, first, count int) {
	file, err := os.OpenFile(fmt.Sprintf("%s/data/%d.db", r.dir, database), os.O_WRONLY|os.O_CREATE, 0o644)
	require.NoError(r.t, err)
	defer file.Close()
	for page := first; page < first+count; page++ {
		_, err := file.WriteAt(r.content(backupPageSize), int64(page)*backupPageSize)
		require.NoError(r.t, err)
	}
}

// rewrite changes 1% of the small files, and 1% of the pages in runs of eight.
func (r *backupRig) rewrite() {
	for range backupFiles / 100 {
		r.writeFile(r.random.IntN(backupFiles))
	}
	for i := range backupDatabases * backupPages / 100 / 8 {
		r.writePages(i%backupDatabases, r.random.IntN(backupPages-8), 8)
	}
}

// grow adds 1% to the small files, and to the end of each database.
func (r *backupRig) grow() {
	r.addFiles(backupFiles, backupFiles+backupFiles/100)
	for i := range backupDatabases {
		r.writePages(i, backupPages, backupPages/100)
	}
}

// measure returns the seconds and the peak MiB of a command.
func (r *backupRig) measure(command string) (seconds, peak float64) {
	bash(r.t, r.dir, "sync -f .")
	start := time.Now()
	kib := bash(r.t, r.dir, "%s\ncommand time -o peak -f %%M %s >/dev/null; cat peak", r.login, command)
	return time.Since(start).Seconds(), float64(number(r.t, kib)) / 1024
}

func (r *backupRig) ours(place string) string {
	return fmt.Sprintf("./backup %s/ours %s cache/ours data", place, r.key.Recipient())
}

func (r *backupRig) restic(place, args string) string {
	if strings.HasPrefix(place, "http") {
		place = "s3:" + place
	}
	return fmt.Sprintf("env RESTIC_PASSWORD=bench restic -q --cache-dir cache/restic -r %s/restic %s", place, args)
}

func (r *backupRig) storedMB(folder string) float64 {
	total := bash(r.t, r.dir, `find %s -type f -printf '%%s\n' | awk '{ n += $1 } END { printf "%%.0f", n }'`, folder)
	return float64(number(r.t, total)) / 1e6
}

// firstBackups times both programs. fresh returns a destination that is empty.
func (r *backupRig) firstBackups(b *bench, kind string, fresh func(*testing.T) string) {
	ours, peer := figure{name: "First backup of 2 GB to " + kind, unit: "s"}, figure{name: "restic", unit: "s"}
	for range *benchRuns {
		r.t.Run(kind, func(t *testing.T) {
			place := fresh(t)
			bash(t, r.dir, "%s\nrm -rf cache; %s", r.login, r.restic(place, "init"))
			seconds, _ := r.measure(r.ours(place))
			ours.add(seconds)
			seconds, _ = r.measure(r.restic(place, "backup data"))
			peer.add(seconds)
		})
	}
	b.beside(ours, peer, 1)
}

// requireRestores compares the latest backup with the data.
func (r *backupRig) requireRestores(place string) {
	store, err := destination.Open(destination.Settings{Place: place + "/ours"})
	require.NoError(r.t, err)
	all, err := repository.List(r.t.Context(), store, "")
	require.NoError(r.t, err)
	latest, err := repository.Open(r.t.Context(), store, all[len(all)-1].ID, r.key.String())
	require.NoError(r.t, err)
	require.NoError(r.t, latest.Restore(r.t.Context(), latest.Sources[0], r.dir+"/restored"))
	bash(r.t, r.dir, "diff -rq data restored; rm -r restored")
}

func (b *bench) backups(t *testing.T) {
	r := newBackupRig(t)
	r.firstBackups(b, "a bucket", func(t *testing.T) string {
		bucket := backuptest.StartS3(t, backuptest.Loopback)
		r.login = "export AWS_ACCESS_KEY_ID=" + strings.Replace(bucket.Login, ":", " AWS_SECRET_ACCESS_KEY=", 1)
		return bucket.Place
	})
	folder := r.dir + "/destination"
	emptyFolder := func(t *testing.T) string {
		require.NoError(t, os.RemoveAll(folder))
		return folder
	}
	r.firstBackups(b, "a folder", emptyFolder)

	sent := func(name, command string) figure {
		before := r.storedMB(folder)
		r.measure(command)
		return once(name, "MB", r.storedMB(folder)-before)
	}
	b.beside(once("Stored by it", "MB", r.storedMB(folder+"/ours")), once("restic", "MB", r.storedMB(folder+"/restic")), 0)
	r.rewrite()
	b.beside(sent("Sent after 1% is rewritten", r.ours(folder)), sent("restic", r.restic(folder, "backup data")), 1.2)
	r.grow()
	b.beside(sent("Sent after 1% is added", r.ours(folder)), sent("restic", r.restic(folder, "backup data")), 1.2)
	r.requireRestores(folder)

	peak := func(name string) {
		_, first := r.measure(r.ours(emptyFolder(t)))
		r.rewrite()
		_, next := r.measure(r.ours(folder))
		b.alone(once(name, "MiB", max(first, next)), 128)
	}
	peak("Peak memory of a first backup and the next")
	r.addFiles(backupFiles, 10*backupFiles)
	peak("The same at ten times the files")
}
