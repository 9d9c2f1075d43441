package state

import "monok8s.io/monok8s/internal/paths"

// appliedPatchSet has one file, which is empty for no patch. The journal has only the hash, because it is small.
const appliedPatchSet, appliedPatchFile = paths.ControlPlane + "/applied-patch.json", "kubeadmPatch"

// AppliedPatch returns the kubeadmPatch that the control plane runs with. That is the config's, unless a change of it
// waits for its turn or was undone.
func (r Root) AppliedPatch(inConfig string) string {
	saved, _ := r.LoadSet(appliedPatchSet) // A damaged copy is replaced by the next SaveAppliedPatch.
	text, found := saved[appliedPatchFile]
	if id, _ := r.Journal().Identity(); found && id != nil && id.Patch == HashOfPatch(string(text)) {
		return string(text)
	}
	return inConfig
}

// SaveAppliedPatch keeps a patch for when the config has another.
func (r Root) SaveAppliedPatch(text string) error {
	saved, _ := r.LoadSet(appliedPatchSet) // As above.
	if old, found := saved[appliedPatchFile]; found && string(old) == text {
		return nil
	}
	return r.SaveSet(appliedPatchSet, FileSet{appliedPatchFile: []byte(text)})
}
