//go:build linux

package machine

import (
	"path/filepath"
	"strings"
)

// podLogs has a folder for each pod, named NAMESPACE_NAME_UID. It names pods even while the runtime and the API can't.
const podLogs = "/var/log/pods/"

// podNames returns each pod's NAMESPACE/NAME, by its UID.
func podNames(root string) map[string]string {
	names := map[string]string{}
	folders, _ := filepath.Glob(filepath.Join(root, podLogs, "*")) // The pattern is valid.
	for _, folder := range folders {
		if parts := strings.Split(filepath.Base(folder), "_"); len(parts) == 3 {
			names[parts[2]] = parts[0] + "/" + parts[1]
		}
	}
	return names
}
