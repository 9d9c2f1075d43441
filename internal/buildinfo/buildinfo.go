// Package buildinfo says which build of ctl this is.
package buildinfo

import (
	"cmp"
	"runtime/debug"

	"monok8s.io/monok8s/internal/version"
)

// development is the version of a build that was given none, and has no tag.
const development = "v1.36.3-dev"

// The linker may set these with -X.
var release, revision, built string

// Stamps returns the linker's -X settings that make Get report these.
func Stamps(v version.Version, gitRevision, buildTime string) []string {
	const pkg = "monok8s.io/monok8s/internal/buildinfo"
	return []string{pkg + ".release=" + v.String(), pkg + ".revision=" + gitRevision, pkg + ".built=" + buildTime}
}

// Info describes a build.
type Info struct {
	Version    version.Version `json:"version"`
	Kubernetes version.Version `json:"kubernetesVersion"`
	Revision   string          `json:"gitRevision"`
	// BuildTime is the commit's time, so that the same source gives the same bytes.
	BuildTime string `json:"buildTime"`
}

// Get returns what the linker has set, or else what the go command has recorded.
func Get() Info {
	recorded, ok := debug.ReadBuildInfo()
	if !ok {
		recorded = new(debug.BuildInfo)
	}
	return describe(recorded)
}

func describe(recorded *debug.BuildInfo) Info {
	settings := map[string]string{}
	for _, s := range recorded.Settings {
		settings[s.Key] = s.Value
	}
	if settings["vcs.modified"] == "true" {
		settings["vcs.revision"] += "-dirty"
	}
	v := version.MustParse(cmp.Or(release, development))
	// The go command records a bare tag only for a clean checkout of its commit.
	if tag, err := version.Parse(recorded.Main.Version); release == "" && err == nil && tag.Major == v.Major {
		v = tag
	}
	return Info{
		Version:    v,
		Kubernetes: v.Kubernetes(),
		Revision:   cmp.Or(revision, settings["vcs.revision"], "unknown"),
		BuildTime:  cmp.Or(built, settings["vcs.time"], "unknown"),
	}
}
