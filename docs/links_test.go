// Package docs_test checks that the manual's links, and the code's references to the manual, lead somewhere.
package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// indexPage lists every page of the manual.
const indexPage = "README.md"

var (
	repository = os.DirFS("..")

	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	linkTarget  = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
	manualPath  = regexp.MustCompile(`(?:^|[^\w/])(?:\.\./)*(docs/[\w/-]+\.md)(?:#([\w-]+))?`)
)

// link is a reference to a file, by its path from the top of the repository, and optionally to a heading in it.
type link struct {
	file, anchor string
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := fs.ReadFile(repository, file)
	require.NoError(t, err)
	return string(text)
}

// filesUnder returns the files below a folder whose names match a pattern. It skips hidden folders and build output.
func filesUnder(t *testing.T, folder, pattern string) []string {
	t.Helper()
	matches := regexp.MustCompile(pattern).MatchString
	var files []string
	err := fs.WalkDir(repository, folder, func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && file != folder && (file == "out" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case !entry.IsDir() && matches(entry.Name()):
			files = append(files, file)
		}
		return nil
	})
	require.NoError(t, err)
	require.NotEmpty(t, files)
	return files
}

func pages(t *testing.T) []string {
	t.Helper()
	return filesUnder(t, "docs", `\.md$`)
}

// prose returns a page without its code blocks, in which # starts a comment and not a heading.
func prose(t *testing.T, page string) string {
	t.Helper()
	return codeBlock.ReplaceAllString(read(t, page), "")
}

// relativeLinks returns a page's links to the repository's own files.
func relativeLinks(t *testing.T, page string) []link {
	t.Helper()
	var links []link
	for _, match := range linkTarget.FindAllStringSubmatch(prose(t, page), -1) {
		file, anchor, _ := strings.Cut(match[1], "#")
		switch {
		case file == "":
			links = append(links, link{page, anchor})
		case !strings.Contains(file, "://"):
			links = append(links, link{path.Join(path.Dir(page), file), anchor})
		}
	}
	return links
}

// anchors returns the anchors that GitHub gives to a page's headings.
func anchors(t *testing.T, page string) []string {
	t.Helper()
	var found []string
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(match[1]), "")
		found = append(found, strings.ReplaceAll(words, " ", "-"))
	}
	return found
}

func assertResolves(t *testing.T, from string, to link) {
	t.Helper()
	_, err := fs.Stat(repository, to.file)
	if assert.NoError(t, err, "%s refers to a missing file", from) && to.anchor != "" {
		assert.Contains(t, anchors(t, to.file), to.anchor, "%s refers to a missing heading of %s", from, to.file)
	}
}

func TestEveryLinkResolves(t *testing.T) {
	for _, page := range append(pages(t), indexPage) {
		for _, target := range relativeLinks(t, page) {
			assertResolves(t, page, target)
		}
	}
}

func TestEveryPageIsInTheIndex(t *testing.T) {
	listed := relativeLinks(t, indexPage)
	for _, page := range pages(t) {
		assert.True(t, slices.Contains(listed, link{file: page}), "add %s to the index in %s", page, indexPage)
	}
}

func TestEveryPageThatTheCodeNamesExists(t *testing.T) {
	count := 0
	for _, file := range filesUnder(t, ".", `\.go$|^Makefile$`) {
		for _, match := range manualPath.FindAllStringSubmatch(read(t, file), -1) {
			assertResolves(t, file, link{match[1], match[2]})
			count++
		}
	}
	assert.NotZero(t, count, "the search found no reference to the manual at all")
}
