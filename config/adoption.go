package config

import (
	"errors"
	"fmt"
	"slices"

	"monok8s.io/monok8s/api/v1alpha1"
	"monok8s.io/monok8s/internal/textfile"
)

// ofOneNode are the fields in which the nodes of one image must differ.
var ofOneNode = []string{"spec.nodeName", "spec.network.hostname", pathMAC, pathCIDR, pathCIDR6, pathAdvertise}

func (l *loader) checkWaiting() {
	spec := l.config.Spec
	if !l.known(pathWait) {
		return
	}
	if !spec.WaitForConfig {
		if at := l.origins[pathOwnerKeys]; len(spec.OwnerKeys) > 0 && at.file != inForcePlace {
			l.problems.add(at, fmt.Errorf("does nothing without %s; set that too", pathWait))
		}
		return
	}
	for _, f := range l.fields {
		if slices.Contains(ofOneNode, f.path) && *f.text != "" {
			l.warnings.add(l.origins[f.path], errors.New("every disk that is written from this image gets this value; "+
				"unless there is only one, give it to `ctl adopt` instead"))
		}
	}
}

// PrepareAdoption returns the config of a node that is adopted: that of its boot files, without the wait, and with
// the owner's files as a patch. There may be none of those.
func (s Store) PrepareAdoption(bootFiles []File, files ...File) (Change, error) {
	base, err := Load(bootFiles...)
	if err != nil {
		return Change{}, fmt.Errorf("the files on the node's boot partition have an error:\n%w", err)
	}
	base.Spec.WaitForConfig, base.Spec.OwnerKeys = false, nil
	if *base.Spec.InitControlPlane && base.Spec.APIServerEndpoint == "" {
		base.Spec.InitControlPlane = nil // It is the default, so it follows the role and the endpoint in the patch.
	}
	change, err := s.PreparePatch(base, files...)
	if err != nil {
		return change, err
	}
	switch spec := change.Config.Spec; {
	case spec.WaitForConfig:
		return change, fmt.Errorf("%s: the node would go on waiting; remove this field", pathWait)
	case !*spec.InitControlPlane:
		return change, CanJoin(spec)
	}
	return change, nil
}

// HoldSecrets reports whether files set a secret. They need not be a valid config.
func HoldSecrets(files ...File) bool {
	l := newLoader()
	_, _, _ = l.load(files) // The fields that could be read are set in spite of an error.
	return len(secretsOf(l.config)) > 0 || slices.ContainsFunc(files, func(f File) bool {
		text, err := textfile.Decode(f.Data)
		return err == nil && SetsSecret(text)
	})
}

// Waiting returns a config file that makes a node wait for the holder of one of these public keys, or of its code.
func Waiting(ownerKeys ...string) []byte {
	text := fmt.Appendf(nil, `# A node with this config forms no cluster, and waits for: ctl adopt
# It holds no secret, and suits any number of nodes.
apiVersion: %s
kind: %s
spec:
  waitForConfig: true
`, v1alpha1.GroupVersion, kind)
	if len(ownerKeys) > 0 {
		text = append(text, "  ownerKeys:\n"...)
	}
	for _, key := range ownerKeys {
		text = fmt.Appendf(text, "    - %s\n", key)
	}
	return text
}
