package destination_test

import (
	"context"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/backup/backuptest"
	"monok8s.io/monok8s/backup/destination"
	"monok8s.io/monok8s/internal/testkit/isolate"
)

func open(t *testing.T, s destination.Settings) destination.Store {
	store, err := destination.Open(s)
	require.NoError(t, err)
	return store
}

func requireIsAStore(t *testing.T, store destination.Store) {
	ctx := t.Context()
	objects, err := store.List(ctx, "packs")
	require.NoError(t, err)
	require.Empty(t, objects)

	for _, name := range []string{"packs/a/1", "packs/a/2", "packs/ab/3"} {
		require.NoError(t, store.Put(ctx, name, []byte(name)))
	}
	require.NoError(t, store.Put(ctx, "packs/a/1", []byte("new")))
	data, err := store.Get(ctx, "packs/a/1")
	require.NoError(t, err)
	require.Equal(t, "new", string(data))

	require.NoError(t, store.Delete(ctx, "packs/a/2"))
	require.NoError(t, store.Delete(ctx, "packs/a/2"))
	_, err = store.Get(ctx, "packs/a/2")
	require.ErrorIs(t, err, fs.ErrNotExist)
	objects, err = store.List(ctx, "packs/a")
	require.NoError(t, err)
	require.Equal(t, []destination.Object{{Name: "packs/a/1", Size: 3}}, objects)

	ended, cancel := context.WithCancel(ctx)
	cancel()
	require.ErrorIs(t, store.Delete(ended, "packs/a/1"), context.Canceled)
}

// requireAllFail also checks that the failure doesn't pass for a missing object.
func requireAllFail(t *testing.T, s destination.Settings, cause string) {
	store := open(t, s)
	_, getting := store.Get(t.Context(), "packs/a/1")
	_, listing := store.List(t.Context(), "packs")
	for _, err := range []error{getting, listing, store.Put(t.Context(), "x", nil), store.Delete(t.Context(), "x")} {
		require.ErrorContains(t, err, cause)
		require.NotErrorIs(t, err, fs.ErrNotExist)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestBucketStoresObjectsAndNamesAWrongLoginOrBucket(t *testing.T) {
	if !backuptest.Isolate(t) {
		return
	}
	good := backuptest.StartS3(t, backuptest.Loopback, "env") // env stands in for nsenter.
	requireIsAStore(t, open(t, good))
	for _, region := range []string{"", "us-east-1"} {
		for _, login := range []string{"", "nobody:hunter2", "monok8s:hunter2"} {
			requireAllFail(t, destination.Settings{Place: good.Place, Login: login, Region: region}, "refuses the login")
		}
		typo := strings.Replace(good.Place, "bucket", "basket", 1)
		requireAllFail(t, destination.Settings{Place: typo, Login: good.Login, Region: region}, "has no bucket basket")
	}
}

func TestBucketThatIsFullOrDownIsNamed(t *testing.T) {
	t.Parallel()
	for code, c := range map[string]struct {
		status int
		cause  string
	}{
		"XMinioStorageFull":              {http.StatusInsufficientStorage, "is full"},
		"XMinioAdminBucketQuotaExceeded": {http.StatusBadRequest, "is full"},
		"RequestTimeTooSkewed":           {http.StatusForbidden, "refuses this machine's clock"},
		"Down":                           {0, "doesn't answer"},
	} {
		t.Run(code, func(t *testing.T) {
			t.Parallel()
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if c.status == 0 {
					panic(http.ErrAbortHandler)
				}
				http.Error(w, "<Error><Code>"+code+"</Code></Error>", c.status)
			}))
			defer server.Close()
			store := open(t, destination.Settings{Place: server.URL + "/bucket", Login: "a:b", Region: "here"})
			require.ErrorContains(t, store.Put(t.Context(), "x", []byte("x")), c.cause)
		})
	}
}

func TestFolderStoresObjects(t *testing.T) {
	t.Parallel()
	place := t.TempDir() + "/new"
	store := open(t, destination.Settings{Place: place})
	requireIsAStore(t, store)

	require.NoError(t, os.Truncate(place+"/packs/a/1", 65<<20))
	_, err := store.Get(t.Context(), "packs/a/1")
	require.ErrorIs(t, err, destination.ErrTooLarge)
}

func TestFolderThatIsFullOrAbsentIsNamed(t *testing.T) {
	if !isolate.Test(t) {
		return
	}
	disk := t.TempDir()
	store := open(t, destination.Settings{Place: disk + "/backups"})
	require.NoError(t, unix.Mount("tmpfs", disk, "tmpfs", 0, "size=64k"))
	require.ErrorContains(t, store.Put(t.Context(), "packs/1", make([]byte, 1<<20)), "is full")
	left, err := store.List(t.Context(), "packs")
	require.NoError(t, err)
	require.Empty(t, left)
	require.NoError(t, unix.Unmount(disk, 0))

	require.NoError(t, unix.Mount("tmpfs", disk, "tmpfs", unix.MS_RDONLY, ""))
	require.ErrorContains(t, store.Put(t.Context(), "packs/1", nil), "is absent")
	_, err = store.Get(t.Context(), "packs/1")
	require.ErrorContains(t, err, "is absent")
	require.NoError(t, unix.Unmount(disk, 0))
}

func TestBadPlaceIsRefusedAndNotQuoted(t *testing.T) {
	for place, cause := range map[string]string{
		"ftp://host.invalid/bucket":               "is not like",
		"https://me:hunter2@host.invalid/bucket":  "may hold no login",
		"https://me:hunter2%@host.invalid/bucket": "is not like",
		"https://host.invalid/bucket?key=hunter2": "may hold no login",
		"https://host.invalid/":                   "names no bucket",
	} {
		_, err := destination.Open(destination.Settings{Place: place})
		require.ErrorContains(t, err, cause, place)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
