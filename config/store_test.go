package config

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/api/v1alpha1"
)

func newStore(t *testing.T) Store { return Store{Dir: filepath.Join(t.TempDir(), "config")} }

func storeHolding(t *testing.T, data []byte) Store {
	t.Helper()
	s := Store{Dir: t.TempDir()}
	require.NoError(t, os.WriteFile(s.path(), data, 0o600))
	return s
}

func named(hostname string) []File { return []File{envFile("MKS_HOSTNAME=" + hostname)} }

// boot checks that what a normal boot runs with is what the store then holds.
func boot(t *testing.T, s Store, files []File) Choice {
	t.Helper()
	choice, err := s.Choose(files, false)
	require.NoError(t, err)
	current, err := s.Current()
	require.NoError(t, err)
	require.Equal(t, choice.Config, current)
	return choice
}

func hostname(c Choice) string { return c.Config.Spec.Network.Hostname }

// untouched returns a check that the store's file is neither replaced nor written.
func untouched(t *testing.T, s Store) func() {
	t.Helper()
	before, err := os.Stat(s.path())
	require.NoError(t, err)
	// The link keeps a replacement from getting the same inode.
	require.NoError(t, os.Link(s.path(), filepath.Join(t.TempDir(), "link")))
	return func() {
		after, err := os.Stat(s.path())
		require.NoError(t, err)
		assert.True(t, os.SameFile(before, after))
		assert.Equal(t, before.ModTime(), after.ModTime())
	}
}

func TestStoredFormat(t *testing.T) {
	s, golden, file := newStore(t), sample(t, "stored-v1.json"), sample(t, "control-plane.yaml")
	boot(t, s, []File{file})
	data, err := os.ReadFile(s.path())
	require.NoError(t, err)
	assert.Equal(t, string(golden.Data), string(data))
	info, err := os.Stat(s.path())
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())

	current, err := storeHolding(t, golden.Data).Current()
	require.NoError(t, err)
	assert.Equal(t, load(t, file), current)
}

func TestBadFileOnAFirstBootLeavesNothingInForce(t *testing.T) {
	s := newStore(t)
	_, err := s.Choose(named("-"), false)
	assert.ErrorContains(t, err, "cluster.env:1: MKS_HOSTNAME")
	current, err := s.Current()
	assert.NoError(t, err)
	assert.Nil(t, current)
}

func TestChangedFilesTakeEffectAndRemovedOnesBringBackTheDefaults(t *testing.T) {
	s := newStore(t)
	boot(t, s, named("a"))
	assert.Equal(t, Choice{Config: load(t, named("b")...)}, boot(t, s, named("b")))
	assert.Equal(t, Choice{Config: load(t)}, boot(t, s, nil))
}

func TestBadOrVetoedFileLeavesTheLastGoodConfig(t *testing.T) {
	s, veto := newStore(t), errors.New("no")
	boot(t, s, named("a"))
	defer untouched(t, s)()
	choice := boot(t, s, named("-"))
	assert.Equal(t, "a", hostname(choice))
	assert.ErrorContains(t, choice.Refused, "cluster.env:1")

	s.Admit = func(v1alpha1.MonoKSConfigSpec) error { return veto }
	choice = boot(t, s, named("b"))
	assert.Equal(t, "a", hostname(choice))
	assert.ErrorIs(t, choice.Refused, veto)
	assert.NoError(t, boot(t, s, named("a")).Refused, "only a change can be vetoed")

	s.Dir = t.TempDir()
	_, err := s.Choose(named("a"), false)
	assert.ErrorIs(t, err, veto)
}

func TestFileEmptiedByAFailedCopyLeavesTheLastGoodConfig(t *testing.T) {
	s, emptied := newStore(t), []File{envFile("")}
	assert.NoError(t, boot(t, s, emptied).Refused, "a first boot has nothing to lose")
	boot(t, s, named("a"))
	choice := boot(t, s, emptied)
	assert.Equal(t, "a", hostname(choice))
	assert.ErrorContains(t, choice.Refused, "cluster.env: the file is empty")

	_, warnings, err := Check(emptied...)
	require.NoError(t, err)
	assert.Equal(t, []string{choice.Refused.Error()}, warnings)
}

func TestUnchangedConfigWritesNothing(t *testing.T) {
	s := newStore(t)
	boot(t, s, named("a"))
	defer untouched(t, s)()
	boot(t, s, named("a"))
	boot(t, s, []File{yamlFile("# reworded\nspec: {network: {hostname: a}, nodeLabels: {}, subjectAltNames: []}")})
}

func TestTrialBootKeepsTheConfigInForce(t *testing.T) {
	s := newStore(t)
	choice, err := s.Choose(named("a"), true)
	require.NoError(t, err)
	assert.Equal(t, "a", hostname(choice))
	assert.NoDirExists(t, s.Dir)

	boot(t, s, named("a"))
	defer untouched(t, s)()
	for name, refused := range map[string]error{"a": nil, "b": ErrDeferred} {
		choice, err = s.Choose(named(name), true)
		require.NoError(t, err)
		assert.Equal(t, "a", hostname(choice))
		assert.Equal(t, refused, choice.Refused)
	}
}

func TestAppliedConfigStaysUntilTheFilesChange(t *testing.T) {
	s := storeHolding(t, sample(t, "stored-v1-applied.json").Data)
	assert.Equal(t, Choice{Config: load(t, named("applied")...)}, boot(t, s, named("a")))
	assert.Equal(t, "applied", hostname(boot(t, s, named("-"))))
	assert.Equal(t, "b", hostname(boot(t, s, named("b"))))
	assert.Equal(t, "a", hostname(boot(t, s, named("a"))), "it doesn't come back with the old files")
}

func TestFieldsOfANewerReleaseSurviveAFallback(t *testing.T) {
	s := storeHolding(t, []byte(`{"format":1,"more":1,"config":{"spec":{"more":1,"network":{"hostname":"a"}}}}`))
	defer untouched(t, s)()
	assert.Equal(t, Choice{Config: load(t, named("a")...)}, boot(t, s, named("a")))
}

func TestGoodFilesReplaceARecordThatCannotBeRead(t *testing.T) {
	golden := string(sample(t, "stored-v1.json").Data)
	for data, cause := range map[string]string{
		"":                     "damaged",
		golden[:len(golden)/2]: "damaged",
		strings.Replace(golden, `"format": 1`, `"format": 2`, 1): "newer release",
	} {
		s := storeHolding(t, []byte(data))
		_, err := s.Current()
		assert.ErrorContains(t, err, cause)
		_, err = s.Choose(named("-"), false)
		assert.ErrorContains(t, err, cause)
		assert.Equal(t, "a", hostname(boot(t, s, named("a"))))
	}
}

func TestWriteCutShortLeavesTheOldConfig(t *testing.T) {
	s := newStore(t)
	boot(t, s, named("a"))
	require.NoError(t, os.WriteFile(filepath.Join(s.Dir, ".config.json.1.tmp"), []byte(`{"form`), 0o600))
	assert.Equal(t, "a", hostname(boot(t, s, named("-"))))
	assert.Equal(t, "b", hostname(boot(t, s, named("b"))))
}

func TestFirstConfigRunsEvenIfItCannotBeSaved(t *testing.T) {
	s := newStore(t)
	require.NoError(t, os.WriteFile(s.Dir, nil, 0o600))
	choice, err := s.Choose(named("a"), false)
	require.NoError(t, err)
	assert.Equal(t, "a", hostname(choice))
}
