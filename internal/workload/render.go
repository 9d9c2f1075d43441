package workload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/version"
)

// renderTimeout allows for a kustomization that fetches remote bases.
const renderTimeout = 10 * time.Minute

// Source is the user's manifests, in any form that the builder takes.
type Source struct {
	// Path is a folder of plain manifests, a kustomization's folder, or a Helm chart as a folder or an archive.
	Path string
	Helm HelmOptions
	// Kubernetes is the version that a chart is rendered for.
	Kubernetes version.Version
	// Log, if not nil, gets the warnings of kubectl and helm.
	Log io.Writer
}

// Load reads the source, and renders it if it is a kustomization or a chart. The set's Files are always plain
// manifests that Read accepts. Without a Path, the set is empty.
func (s Source) Load(ctx context.Context) (Set, error) {
	form, err := formOf(s.Path)
	switch {
	case err != nil:
		return Set{}, err
	case form == formChart:
		return s.renderChart(ctx)
	case !s.Helm.isZero():
		return Set{}, fmt.Errorf("--helm-values, --helm-name and --helm-namespace need a Helm chart, "+
			"which is a folder with %s or a .tgz; %s", chartFile, s.describe(form))
	case form == formKustomization:
		return s.renderKustomization(ctx)
	case form == formPlain:
		return Read(s.Path)
	}
	return Set{}, nil
}

// form is the way that a source is written.
type form string

const (
	formNone          form = ""
	formPlain         form = "a folder of plain manifests"
	formKustomization form = "a kustomization"
	formChart         form = "a Helm chart"
)

func (s Source) describe(f form) string {
	if f == formNone {
		return "none is given"
	}
	return s.Path + " is " + string(f)
}

func formOf(path string) (form, error) {
	if path == "" {
		return formNone, nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return formNone, err
	}
	if !info.IsDir() {
		if strings.HasSuffix(path, ".tgz") || strings.HasSuffix(path, ".tar.gz") {
			return formChart, nil
		}
		return formNone, fmt.Errorf("%s is neither a folder nor a Helm chart's .tgz; give the folder that it is in", path)
	}
	entries, err := os.ReadDir(path)
	chart := slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == chartFile })
	kustomization := slices.ContainsFunc(entries, func(e os.DirEntry) bool { return isKustomization(e.Name()) })
	switch {
	case chart && kustomization:
		return formNone, fmt.Errorf("%s is both a Helm chart and a kustomization; give each a folder of its own", path)
	case chart:
		return formChart, err
	case kustomization:
		return formKustomization, err
	}
	return formPlain, err
}

func (s Source) renderKustomization(ctx context.Context) (Set, error) {
	// kubectl could take a relative path for a flag or for a remote repository.
	dir, err := filepath.Abs(s.Path)
	if err != nil {
		return Set{}, err
	}
	output, err := s.run(ctx, formKustomization, "kubectl", "kustomize", dir)
	if err != nil {
		return Set{}, err
	}
	if len(bytes.TrimSpace(output)) == 0 {
		return Set{}, fmt.Errorf("kubectl kustomize rendered no objects from %s; check its resources", s.Path)
	}
	set := Set{Files: map[string][]byte{}}
	if err := set.addFile(rendered(s.Path), "kustomize.yaml", output); err != nil {
		return Set{}, fmt.Errorf("%s: %w", rendered(s.Path), err)
	}
	return set, set.checkNames()
}

// rendered returns the file name for an object that a program made from path. Its line is one of the program's output.
func rendered(path string) string { return path + " (rendered)" }

// run runs the user's own kubectl or helm, and returns its output.
func (s Source) run(ctx context.Context, f form, program string, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, renderTimeout)
	defer cancel()
	var warnings bytes.Buffer
	output, err := command.Command{Name: program, Args: args, Log: &warnings}.Run(ctx)
	if errors.Is(err, exec.ErrNotFound) {
		return nil, fmt.Errorf("%s, and there is no %s on the PATH to render it; install %[2]s", s.describe(f), program)
	} else if err != nil {
		return nil, fmt.Errorf("rendering %s: %w", s.Path, err)
	}
	if s.Log != nil {
		fmt.Fprint(s.Log, warnings.String())
	}
	return output, nil
}
