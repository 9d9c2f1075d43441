//go:build linux

package netcfg

import (
	"errors"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"

	"monok8s.io/monok8s/internal/jsonfile"
)

const portsFile = "ports.json"

// ports maps each link name in the settings to the MAC that it had when it was first used. Another kernel may assign
// the names differently.
type ports struct {
	Format int               `json:"format"`
	MACs   map[string]string `json:"macs"`
}

var portsWriter sync.Mutex

// presentName returns the current name of the port that once had a name. If that port is gone, it returns name.
func presentName(dir, name string) string {
	var known ports
	links, _ := listLinks() // Whoever looks for the name reports that.
	if dir == "" || jsonfile.Read(filepath.Join(dir, portsFile), format, &known) != nil {
		return name
	}
	if same := portsWith(links, known.MACs[name]); len(same) == 1 {
		return same[0].name
	}
	return name
}

// portsWith returns the ports with a MAC. The ports of a switch chip share one.
func portsWith(links []link, mac string) []link {
	return slices.DeleteFunc(slices.Clone(links), func(l link) bool { return !l.physical || l.mac != mac })
}

func rememberPort(dir, name string, port link) {
	if dir == "" || name == "" || !port.physical {
		return
	}
	portsWriter.Lock()
	defer portsWriter.Unlock()
	path, known := filepath.Join(dir, portsFile), ports{Format: format}
	err := jsonfile.Read(path, format, &known)
	if errors.Is(err, jsonfile.ErrDamaged) || err == nil && known.MACs[name] != port.mac {
		if known.MACs == nil {
			known.MACs = map[string]string{}
		}
		known.MACs[name] = port.mac
		err = jsonfile.Write(path, known, 0o644)
	}
	if err != nil {
		slog.Warn("the port isn't remembered for the next boot", "name", name, "cause", err)
	}
}
