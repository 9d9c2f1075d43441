package base

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"
)

const apkIndex = "APKINDEX.tar.gz"

// apkRepositories are where packages come from.
type apkRepositories struct {
	// inputs identify the repositories in the cache key. A folder is identified by its signed index, which covers its
	// packages. A server is identified by its URL, so that a warm cache needs no network.
	inputs []string
	// list returns the lines of apk's repositories file.
	list func(context.Context) ([]string, error)
}

func (a apk) repositories(mirror, suite, arch string) (apkRepositories, error) {
	if mirror == "" {
		return a.hostRepositories(arch)
	}
	if dir, ok := strings.CutPrefix(mirror, "file://"); ok || !strings.Contains(mirror, "://") {
		return folderRepositories(dir, suite, arch)
	}
	server, err := url.Parse(mirror)
	if err != nil || server.Host == "" || server.Scheme != "http" && server.Scheme != "https" {
		return apkRepositories{}, errors.New("--mirror is neither a folder nor an http or https URL, " +
			"such as https://mirror.example.com/alpine")
	}
	list := func(ctx context.Context) ([]string, error) {
		found, err := findLayout(suite, arch, func(index string) (bool, error) { return serves(ctx, server.JoinPath(index)) })
		if err != nil {
			return nil, fmt.Errorf("--mirror %s: %w", server.Redacted(), err)
		}
		for i, repository := range found {
			found[i] = strings.TrimSuffix(server.JoinPath(repository).String(), "/")
		}
		return found, nil
	}
	return apkRepositories{inputs: []string{mirror}, list: list}, nil
}

// findLayout returns the paths of the repositories in a mirror's root, in a
// branch's folder, or in one plain repository, whichever it finds first.
func findLayout(suite, arch string, has func(index string) (bool, error)) ([]string, error) {
	var tried []string
	for _, layout := range [][]string{{suite + "/main", suite + "/community"}, {"main", "community"}, {""}} {
		var found []string
		for _, repository := range layout {
			ok, err := has(path.Join(repository, arch, apkIndex))
			if err != nil {
				return nil, err
			}
			if !ok {
				break
			}
			found = append(found, repository)
		}
		if found != nil {
			return found, nil
		}
		tried = append(tried, path.Join(layout[0], arch))
	}
	return nil, fmt.Errorf("no %s in any of %s; give a mirror's root, a branch's folder or one repository",
		apkIndex, strings.Join(tried, ", "))
}

func serves(ctx context.Context, file *url.URL) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, file.String(), nil)
	if err != nil {
		return false, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return true, nil
	case http.StatusNotFound, http.StatusForbidden: // an object store's answer for a missing file
		return false, nil
	}
	return false, fmt.Errorf("%s: %s", file.Path, response.Status)
}

func folderRepositories(dir, suite, arch string) (apkRepositories, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return apkRepositories{}, err
	}
	if strings.ContainsAny(dir, " \t\n$") {
		return apkRepositories{}, fmt.Errorf("--mirror %q: apk can't read a path with a space or $ in it; "+
			"give a link to the folder", dir)
	}
	if _, err := os.Stat(dir); err != nil {
		return apkRepositories{}, fmt.Errorf("--mirror is neither a URL nor a folder: %w", err)
	}
	found, err := findLayout(suite, arch, func(index string) (bool, error) {
		_, err := os.Stat(filepath.Join(dir, index))
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		}
		return err == nil, err
	})
	if err != nil {
		return apkRepositories{}, fmt.Errorf("--mirror %s: %w", dir, err)
	}
	for i, repository := range found {
		found[i] = filepath.Join(dir, repository)
	}
	return usableRepositories(found, arch)
}

func (a apk) hostRepositories(arch string) (apkRepositories, error) {
	file := filepath.Join(a.Host, "etc/apk/repositories")
	text, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return apkRepositories{}, err
	}
	var lines []string
	for line := range strings.Lines(string(text)) {
		// A tagged repository serves only the packages that name its tag.
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' && line[0] != '@' {
			lines = append(lines, line)
		}
	}
	repos, err := usableRepositories(lines, arch)
	if err == nil && repos.inputs == nil {
		err = fmt.Errorf("the Alpine base needs a repository, and %s names none for %s; "+
			"give --mirror an Alpine mirror's URL, such as https://mirror.example.com/alpine, or a folder", file, arch)
	}
	return repos, err
}

// usableRepositories leaves out any folder that has no index for arch, such as this machine's boot medium.
func usableRepositories(lines []string, arch string) (apkRepositories, error) {
	var kept, inputs []string
	for _, line := range lines {
		input := line
		if dir := strings.TrimPrefix(line, "file://"); filepath.IsAbs(dir) {
			index, err := os.ReadFile(filepath.Join(dir, arch, apkIndex))
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			if err != nil {
				return apkRepositories{}, err
			}
			input = fmt.Sprintf("%x", sha256.Sum256(index))
		}
		kept, inputs = append(kept, line), append(inputs, input)
	}
	return apkRepositories{inputs: inputs, list: func(context.Context) ([]string, error) { return kept, nil }}, nil
}

// apkKeys are the keys that apk may trust.
type apkKeys struct {
	// dir is absolute, because apk would resolve a relative path in the new root.
	dir string
	// inputs identify the keys in the cache key. They include the file names, by which a signature finds its key.
	inputs []string
}

func (a apk) keys(given, arch string) (apkKeys, error) {
	dir := given
	if given == "" {
		// Alpine signs each architecture with its own keys, and /etc/apk/keys has only the host's.
		dir = filepath.Join(a.Host, "usr/share/apk/keys", arch)
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return apkKeys{}, err
	}
	files, err := os.ReadDir(dir)
	if err != nil && (given != "" || !errors.Is(err, fs.ErrNotExist)) {
		return apkKeys{}, fmt.Errorf("--repo-keys must be a folder of public keys: %w", err)
	}
	keys := apkKeys{dir: dir}
	for _, file := range files {
		if file.IsDir() {
			continue
		}
		key, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			return apkKeys{}, fmt.Errorf("reading the repository's keys: %w", err)
		}
		if bytes.Contains(key, []byte("-----BEGIN PUBLIC KEY-----")) {
			keys.inputs = append(keys.inputs, file.Name(), string(key))
		}
	}
	if keys.inputs == nil {
		return apkKeys{}, fmt.Errorf("the Alpine base needs the keys that sign its repository, and %s has none; "+
			"give --repo-keys a folder of them: "+
			"Alpine's own are in usr/share/apk/keys/%s of any Alpine mini root file system", dir, arch)
	}
	return keys, nil
}
