package repository

import (
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"monok8s.io/monok8s/backup/destination"
)

func TestWrongKeyIsNamed(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	id := n.backup().ID
	n.key, _ = newKey(t)
	require.ErrorContains(t, n.verify(id), "the key doesn't open")
	n.key = "my password"
	require.ErrorContains(t, n.verify(id), "not a file from age-keygen")
	require.NotContains(t, n.verify(id).Error(), n.key)
}

func TestVerifyNamesAnyObjectThatIsFlippedShortOrMissing(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.write("old", noise(1, 6000))
	first := n.backup()
	n.write("new", []byte("text"))
	id := n.backup().ID

	for _, name := range n.remote.names() {
		if strings.Contains(name, string(first.ID)) {
			continue
		}
		good := n.remote.objects[name]
		versions := [][]byte{{}, good[:len(good)/2], good[:len(good)-1], append(slices.Clone(good), 0)}
		for at := 0; at < len(good); at += 3 + at/16 {
			flipped := slices.Clone(good)
			flipped[at] ^= 1
			versions = append(versions, flipped)
		}
		if !strings.HasSuffix(name, summarySuffix) { // Without its summary, a backup isn't listed.
			versions = append(versions, nil)
		}
		for i, version := range versions {
			n.remote.objects[name] = version
			var damage DamageError
			require.ErrorAs(t, n.verify(id), &damage, "version %d of %s", i, name)
			require.Equal(t, name, damage.Object)
			require.Equal(t, version == nil, strings.Contains(damage.Problem, "is missing"))
		}
		n.remote.objects[name] = good
	}
	require.NoError(t, n.verify(id))
}

func TestNextBackupReplacesAPackThatIsLostOrShort(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.write("file", noise(1, 6000))
	settle()
	s := n.backup()
	for _, lose := range []func(string){
		func(name string) { delete(n.remote.objects, name) },
		func(name string) { n.remote.objects[name] = n.remote.objects[name][:100] },
	} {
		for pack := range s.Packs {
			lose(packObject(n.Series, pack))
		}
		require.ErrorAs(t, n.tryRestore(s.ID, t.TempDir()), new(DamageError))
		s = n.backup()
		n.requireRestores(s.ID)
	}
}

func TestFlippedSummaryStopsPruning(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.write("file", []byte("one"))
	s := n.backup()
	name := s.ID.object(summarySuffix)
	good := n.remote.objects[name]
	n.remote.objects[name] = []byte(strings.Replace(string(good), `"packs"`, `"qacks"`, 1))
	require.NoError(t, os.RemoveAll(n.Cache))

	_, err := n.tryBackup()
	require.ErrorContains(t, err, "nothing is pruned, because "+name+" is damaged")
	n.requireRestores(s.ID)
}

func TestUnpluggedDiskIsNotTakenForDamage(t *testing.T) {
	t.Parallel()
	n, place := newNode(t), t.TempDir()+"/backups"
	var err error
	n.Store, err = destination.Open(destination.Settings{Place: place})
	require.NoError(t, err)
	id := n.backup().ID
	require.NoError(t, os.Rename(place, place+".away"))
	require.ErrorContains(t, n.tryRestore(id, t.TempDir()), "is absent")
}

// forge stores a backup with any entries, as everyone can who has the login and a public key. Files get content.
func (n *node) forge(entries []entry) ID {
	w := n.begin()
	chunks, err := w.save(n.t.Context(), strings.NewReader("forged"), 0, nil)
	require.NoError(n.t, err)
	source := volume
	source.Tree, err = w.savePiped(n.t.Context(), func(stream io.Writer) error {
		for _, e := range entries {
			if e.UID, e.GID = uint32(os.Getuid()), uint32(os.Getgid()); e.is(unix.S_IFREG) {
				e.Size, e.Chunks = 6, chunks
			}
			require.NoError(n.t, json.NewEncoder(stream).Encode(e))
		}
		return nil
	}, nil)
	require.NoError(n.t, err)
	w.packer.close(n.t.Context())
	require.NoError(n.t, w.packer.drain(n.t.Context()))
	const id = "box-1/forged"
	manifest, err := json.Marshal(Manifest{Format, id, &n.config, []Source{source}})
	require.NoError(n.t, err)
	n.remote.objects[ID(id).object(manifestSuffix)], err = new(sealer).seal(manifest, w.packer.recipients)
	require.NoError(n.t, err)
	return id
}

func TestForgedBackupChangesNothingOutsideItsFolder(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.write("beside", []byte("untouched"))
	require.NoError(t, os.Mkdir(n.path("to"), 0o700))
	outside := func() []string { all := describe(t, n.dir); return []string{all["."], all["./beside"]} }
	before := outside()

	file := func(path name) entry { return entry{Path: path, Mode: unix.S_IFREG | 0o666} }
	folder := func(path name) entry { return entry{Path: path, Mode: unix.S_IFDIR | 0o777} }
	link := func(path, to name) entry { return entry{Path: path, Mode: unix.S_IFLNK | 0o777, Target: to} }
	for story, entries := range map[string][]entry{
		"a path upwards":              {file("../beside")},
		"an absolute path":            {file(name(n.path("beside")))},
		"a path through a link":       {link("up", ".."), file("up/beside")},
		"a link in a file's place":    {file("f"), link("f", "../beside")},
		"a link in a folder's place":  {folder("d"), link("d", "..")},
		"the parent of a later link":  {folder("d"), folder("d/.."), link("d", ".")},
		"a second name for a file":    {folder("a"), file("a/f"), link("b", "a"), file("b/f")},
		"a link as the top":           {link(".", "..")},
		"a hard link upwards":         {{Path: "f", Mode: unix.S_IFREG, SameAs: "../beside"}},
		"a hard link through a link":  {link("a", ".."), {Path: "f", Mode: unix.S_IFREG, SameAs: "a/beside"}},
		"a hard link that's a folder": {link("a", "."), {Path: "d", Mode: unix.S_IFDIR, SameAs: "a"}},
	} {
		require.Error(t, n.tryRestore(n.forge(entries), n.path("to")), story)
		require.Equal(t, before, outside(), story)
		left, err := os.ReadDir(n.path("to"))
		require.NoError(t, err)
		for _, one := range left {
			require.NoError(t, os.RemoveAll(n.path("to/"+one.Name())))
		}
	}
	require.NoError(t, n.tryRestore(n.forge([]entry{link("a", "../beside"), file("b")}), n.path("to")))
	require.Equal(t, before, outside())
}
