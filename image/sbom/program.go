package sbom

import (
	"debug/buildinfo"
	"io"
	"runtime/debug"
	"strings"

	"golang.org/x/mod/module"
)

// Program is a Go program in a release.
type Program struct {
	// Place is the program's path. Inside an image or an archive, that one's name and a colon come first.
	Place string
	// GoVersion is the standard library's version, such as v1.26.8.
	GoVersion string
	// Modules are those linked in. One that was replaced by a folder has no version.
	Modules []module.Version
}

// ReadProgram reads the modules that the linker recorded in a file. It returns false if that is not a Go program.
func ReadProgram(place string, file io.ReaderAt) (Program, bool) {
	info, err := buildinfo.Read(file)
	if err != nil {
		return Program{}, false
	}
	return programOf(place, info), true
}

// fromFolder is the version that the linker records for a module that was built from a folder.
const fromFolder = "(devel)"

func programOf(place string, info *debug.BuildInfo) Program {
	goVersion, _, _ := strings.Cut(info.GoVersion, " ") // Experiments follow.
	p := Program{Place: place, GoVersion: "v" + strings.TrimPrefix(goVersion, "go")}
	if info.Main.Path != "" && info.Main.Version != fromFolder {
		p.Modules = append(p.Modules, linkedModule(&info.Main))
	}
	for _, dep := range info.Deps {
		p.Modules = append(p.Modules, linkedModule(dep))
	}
	return p
}

// linkedModule returns the module whose code is in the program, which is the replacement if there is one.
func linkedModule(m *debug.Module) module.Version {
	linked := m
	if m.Replace != nil {
		linked = m.Replace
	}
	if linked.Version == fromFolder || linked.Version == "" {
		return module.Version{Path: m.Path}
	}
	return module.Version{Path: linked.Path, Version: linked.Version}
}
