package drivers

import (
	"path"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzAliasMatchesAsWithoutItsPrefix checks that the shortcut of a pattern's prefix changes no result.
func FuzzAliasMatchesAsWithoutItsPrefix(f *testing.F) {
	f.Add("usb:v1p1d0[0-2]*", "add@/a\x00MODALIAS=usb:v1p1d0100\x00")
	f.Add("dmi*:svnAcme:*", "MODALIAS=dmi:bd04/01/2024:svnAcme:pn-Box:\n")
	f.Fuzz(func(t *testing.T, alias, uevent string) {
		modalias := modaliasIn(uevent, "\x00")
		require.Equal(t, modalias, normalize(modalias))
		require.NotContains(t, modalias, "/", "a star would stop there")

		want, _ := path.Match(normalize(alias), modalias) // A malformed alias matches nothing.
		require.Equal(t, want, matchesAny(patternsOf(Module{Aliases: []string{alias}}), []string{modalias}))
	})
}
