// Package buildinfo says which build of ctl this is.
package buildinfo

import (
	"cmp"
	"runtime/debug"

	"monok8s.io/monok8s/internal/version"
)

// The linker may set these with -X.
var (
	release  = "v1.36.3-dev"
	revision string
	built    string
)

// Info describes a build.
type Info struct {
	Version    version.Version `json:"version"`
	Kubernetes version.Version `json:"kubernetesVersion"`
	Revision   string          `json:"gitRevision"`
	// BuildTime is the commit's time, so that the same source gives the same bytes.
	BuildTime string `json:"buildTime"`
}

// Get returns what the linker was told, or else what the go command recorded.
func Get() Info {
	v := version.MustParse(release)
	return Info{
		Version:    v,
		Kubernetes: v.Kubernetes(),
		Revision:   cmp.Or(revision, setting("vcs.revision"), "unknown"),
		BuildTime:  cmp.Or(built, setting("vcs.time"), "unknown"),
	}
}

func setting(key string) string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, s := range info.Settings {
			if s.Key == key {
				return s.Value
			}
		}
	}
	return ""
}
