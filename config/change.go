package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"monok8s.io/monok8s/api/v1alpha1"
)

// Change is a config to put in force instead of the one in the boot files.
type Change struct {
	Config *v1alpha1.MonoKSConfig
	// Fields are the paths of the fields that differ from the running config.
	Fields   []string
	Warnings []string
}

// inForcePlace is where a field comes from if a patch doesn't set it.
const inForcePlace = "the config in force"

// Prepare reads files as a whole config, which replaces the running one. That may be nil. A secret with the value Kept
// is copied from the running config.
func (s Store) Prepare(running *v1alpha1.MonoKSConfig, files ...File) (Change, error) {
	l := newLoader()
	l.inForce = running
	change, err := l.loadChange(files, "and would bring back every default")
	if err == nil {
		err = s.admit(files, change.Config, running)
	}
	dropped := l.settingsLeftOut(running)
	if len(dropped) == 0 || l.unreadable || len(l.faulty) > 0 || slices.ContainsFunc(files, File.empty) {
		return change, err
	}

	advice := fmt.Sprintf("`ctl config apply` replaces the whole config, and this one lacks %s; "+
		"to change only the fields in the file, use `ctl config patch`", strings.Join(dropped, ", "))
	// A file that drops more settings than it has was probably meant as a patch.
	looksLikePatch := len(dropped) > len(l.origins)
	if err == nil {
		if looksLikePatch {
			change.Warnings = append(change.Warnings, advice)
		}
		return change, nil
	}
	if _, patchErr := s.PreparePatch(running, files...); patchErr == nil || looksLikePatch {
		err = errors.Join(errors.New(advice), patchErr) // Errors about the missing fields would only mislead.
	}
	return change, err
}

// PreparePatch reads files that change only the fields that they name. A map keeps the keys that they don't name.
func (s Store) PreparePatch(running *v1alpha1.MonoKSConfig, files ...File) (Change, error) {
	if running == nil {
		return Change{}, errors.New("the node has no config to patch; give it a whole one with `ctl config apply`")
	}
	l := newLoader()
	l.inForce, l.patching = running, true
	for _, path := range l.settingsLeftOut(running) {
		l.origins[path] = place{file: inForcePlace, field: path}
	}
	running.DeepCopyInto(l.config)
	if spec := &l.config.Spec; spec.APIServerEndpoint == spec.VirtualIP {
		spec.APIServerEndpoint = "" // It is the default, so it follows the virtual IP.
	}
	change, err := l.loadChange(files, "so there is nothing to change")
	if err != nil {
		return change, err
	}
	return change, s.admit(files, change.Config, running)
}

func (l *loader) loadChange(files []File, ifEmpty string) (change Change, err error) {
	if change.Config, change.Warnings, err = l.load(files); err != nil {
		return change, err
	}
	if i := slices.IndexFunc(files, File.empty); i >= 0 {
		return change, fmt.Errorf("%s is empty, %s", printable(files[i].Name), ifEmpty)
	}
	change.Fields = Differences(l.inForce, change.Config)
	return change, nil
}

// settingsLeftOut returns the fields that differ from their defaults in running, and that no file has set.
func (l *loader) settingsLeftOut(running *v1alpha1.MonoKSConfig) []string {
	defaults := new(v1alpha1.MonoKSConfig)
	setDefaults(defaults)
	return slices.DeleteFunc(Differences(defaults, cmp.Or(running, defaults)), func(path string) bool {
		_, set := l.origins[path]
		return set
	})
}

// keptPairs returns the entries of a map that a patch starts from. Any other file starts from none, and so does a
// patch that clears the whole map.
func (l *loader) keptPairs(f field, cleared bool) map[string]string {
	kept := map[string]string{}
	if l.patching && f.pairs != nil && !cleared {
		maps.Copy(kept, *f.pairs)
	}
	return kept
}
