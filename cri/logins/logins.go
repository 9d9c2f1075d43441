// Package logins reads the logins for container registries from the JSON of Docker's config.json.
package logins

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

// DefaultRegistry serves the images whose names have no registry. Runtimes write it without the "index".
var DefaultRegistry = strings.TrimPrefix(name.DefaultRegistry, "index.")

// DefaultRegistryServer is the host that a runtime really asks for those images.
var DefaultRegistryServer = "registry-1." + DefaultRegistry

// Login is a user's name and password, as "NAME:PASSWORD" in base64.
type Login struct {
	Auth string `json:"auth"`
}

// entry is one of the file's auths.
type entry struct{ Auth, Username, Password string }

const example = `{"auths": {"registry.example.com": {"username": "NAME", "password": "PASSWORD"}}}`

// Parse returns the logins by their hosts. Empty text has none. Its errors quote nothing but a valid host.
func Parse(text string) (map[string]Login, error) {
	if text == "" {
		return nil, nil
	}
	var file struct{ Auths map[string]entry }
	if json.Unmarshal([]byte(text), &file) != nil || len(file.Auths) == 0 {
		return nil, errors.New("must be JSON like " + example)
	}
	logins := map[string]Login{}
	for _, key := range slices.Sorted(maps.Keys(file.Auths)) {
		host, err := hostOf(key)
		if err != nil {
			return nil, err
		}
		login, err := file.Auths[key].login()
		if err != nil {
			return nil, fmt.Errorf("the login for %s %w", host, err)
		}
		if other, found := logins[host]; found && other != login {
			return nil, fmt.Errorf("has two logins for %s; keep one, and give pods the other as an imagePullSecret", host)
		}
		logins[host] = login
	}
	return logins, nil
}

// hostOf takes a host or a URL, because `docker login` writes both.
func hostOf(key string) (string, error) {
	if !strings.Contains(key, "://") {
		key = "https://" + key
	}
	parsed, err := url.Parse(key)
	if err != nil || parsed.Hostname() == "" || parsed.User != nil || strings.Contains(parsed.Host, "*") {
		return "", errors.New("each key of auths must be one host, like registry.example.com:5000")
	}
	host := strings.ToLower(parsed.Host)
	if path := strings.Trim(parsed.Path, "/"); path != "" && path != "v1" && path != "v2" {
		return "", fmt.Errorf("a login is for all of %s; leave out the path", host)
	}
	if host == name.DefaultRegistry || host == DefaultRegistryServer {
		return DefaultRegistry, nil
	}
	return host, nil
}

func (e entry) login() (Login, error) {
	if e.Username != "" && e.Password != "" {
		return Login{base64.StdEncoding.EncodeToString([]byte(e.Username + ":" + e.Password))}, nil
	}
	if pair, err := base64.StdEncoding.DecodeString(e.Auth); err != nil || !strings.Contains(string(pair), ":") {
		return Login{}, errors.New("needs a username and a password, or an auth with NAME:PASSWORD in base64; " +
			"a node has no credential helper")
	}
	return Login{e.Auth}, nil
}
