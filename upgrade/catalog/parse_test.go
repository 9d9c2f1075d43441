package catalog

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"monok8s.io/monok8s/internal/outbound"
	"monok8s.io/monok8s/internal/retry"
)

var sum = "sha256:" + strings.Repeat("ab", 32)

// entry is one line of a catalog's images.
func entry(version, more string) string {
	return fmt.Sprintf("  - {version: %s, url: %[1]s.img.zst, checksum: %q, %s}\n", version, sum, more)
}

func parsed(t *testing.T, text string) Catalog {
	t.Helper()
	c, err := Parse("catalog.yaml", []byte(text))
	require.NoError(t, err)
	return c
}

func sample(t *testing.T) string {
	t.Helper()
	data, err := os.ReadFile("testdata/catalog.yaml")
	require.NoError(t, err)
	return string(data)
}

func TestCatalogSavedOnWindowsReadsTheSame(t *testing.T) {
	windows := "\ufeff" + strings.ReplaceAll(sample(t), "\n", "\r\n")
	var utf16 []byte
	for _, r := range windows {
		utf16 = append(utf16, byte(r), byte(r>>8))
	}
	for _, text := range []string{windows, string(utf16), "---\n" + sample(t) + "---\n",
		strings.ReplaceAll(sample(t), "sha256:", "")} {
		assert.Equal(t, parsed(t, sample(t)), parsed(t, text))
	}
}

func TestFaultsNameTheirLineAndField(t *testing.T) {
	withURL := func(url string) string { return "images:\n  - version: v1.36.3\n    url: " + url }
	for text, want := range map[string]string{
		"":                                   "c: the catalog is empty",
		"<!DOCTYPE html>\n<p>Log in: now":    "c: this is a web page",
		"```yaml\nimages: []\n```":           "c:1: not valid YAML",
		"stable:\u00a0v1.36.3\nimages: []":   "no-break space",
		"just words":                         "c:1: expected the fields stable, images",
		"stabel: v1.36.3":                    `c:1: unknown field "stabel"; the fields are stable, images`,
		"stable: v1.36.3\nstable: v1.36.4":   "c:2: stable is already set on line 1",
		"stable: 1.36":                       `c:1: stable: "1.36" is not a version`,
		"stable: [v1.36.3]":                  "c:1: stable: expected one value",
		"images:\n  version: v1.36.3":        "c:2: images: expected a list",
		"images:\n\t- version: v1.36.3":      "c:2: not valid YAML",
		"images: []\n---\nimages: []":        "c:3: a second YAML document",
		"images: []\n# caf\xe9":              "c:2: has a character that isn't UTF-8",
		"images:\n  - checksum: md5:12":      `c:2: images[0].checksum: "md5:12" is not a checksum`,
		"images:\n  - blocked: maybe":        `c:2: images[0].blocked: "maybe" is neither true nor false`,
		"images:\n  - board: Mono Gateway":   `c:2: images[0].board: "Mono Gateway" is not a board's name`,
		withURL("a.img.zst"):                 "c:2: images[0].checksum: is missing",
		withURL("file:///a.img.zst"):         "c:3: images[0].url: must start with http",
		withURL("https://u:p@example.com/a"): "c:3: images[0].url: may not hold a user or password",

		"images:\n" + entry("v1.36.3", "") + entry("v1.36.3-r0", ""): "c:3: images[1]: v1.36.3 is already listed on line 2",
	} {
		_, err := Parse("c", []byte(text))
		assert.ErrorContains(t, err, want, text)
	}
}

func TestHugeCatalogAndAliasBombAreRefused(t *testing.T) {
	_, err := Parse("c", []byte(sample(t)+strings.Repeat("#\n", 1<<19)))
	assert.ErrorContains(t, err, "1 MiB")

	bomb := "images:\n  - &a0 [x]\n"
	for i := range 50 {
		bomb += fmt.Sprintf("  - &a%d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	_, err = Parse("c", []byte(bomb))
	assert.ErrorContains(t, err, "its aliases expand to too much")

	_, err = Parse("c", []byte("images: ["+strings.Repeat("x,", 100)+"]"))
	require.Error(t, err)
	assert.Len(t, strings.Split(err.Error(), "\n"), maxErrors)
}

func TestAliasForAValueIsFollowed(t *testing.T) {
	c := parsed(t, "stable: &v v1.36.3\nimages:\n  - {version: *v, url: a, checksum: '"+sum+"'}")
	assert.Equal(t, "v1.36.3", c.Images[0].Version.String())
}

func TestFetch(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/os/catalog.yaml", http.RedirectHandler("/blob", http.StatusFound))
	mux.HandleFunc("/blob", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "images:\n"+entry("v1.36.3", ""))
	})
	mux.HandleFunc("/endless", func(w http.ResponseWriter, r *http.Request) {
		for r.Context().Err() == nil {
			fmt.Fprint(w, strings.Repeat("#\n", 4096))
		}
	})
	mux.HandleFunc("/portal", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "\n<html>Sign in") })
	server := httptest.NewServer(mux)
	defer server.Close()

	c, err := (&Remote{URL: server.URL + "/os/catalog.yaml"}).Fetch(t.Context(), outbound.Login{})
	require.NoError(t, err)
	assert.Equal(t, server.URL+"/os/v1.36.3.img.zst", c.Images[0].URL)

	_, err = (&Remote{URL: server.URL + "/missing?token=secret"}).Fetch(t.Context(), outbound.Login{})
	assert.EqualError(t, err, "fetch "+server.URL+"/missing: the server answered 404 Not Found")
	assert.False(t, retry.IsPermanent(err))

	_, err = (&Remote{URL: server.URL + "/portal"}).Fetch(t.Context(), outbound.Login{})
	assert.ErrorContains(t, err, "captive portal")
	assert.False(t, retry.IsPermanent(err))

	_, err = (&Remote{URL: server.URL + "/endless"}).Fetch(t.Context(), outbound.Login{})
	assert.ErrorContains(t, err, "1 MiB")
	assert.True(t, retry.IsPermanent(err))
}

func TestRelativeURLNeedsACatalogWithAURL(t *testing.T) {
	_, err := parsed(t, "images:\n"+entry("v1.36.3", "")).Absolute(nil)
	assert.ErrorContains(t, err, `images[0].url: "v1.36.3.img.zst" is relative`)
}
