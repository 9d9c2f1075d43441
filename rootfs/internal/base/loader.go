package base

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"
)

const glibc, musl = "glibc", "musl"

// partOfMusl matches the libraries that musl's loader provides itself.
var partOfMusl = regexp.MustCompile(`^lib(c|pthread|rt|m|dl|util|xnet)\.`)

// process simulates the dynamic loader as it starts one program. A slot may hold programs for both C libraries, and
// each library has its own search folders and rules.
type process struct {
	*pruner
	libc string
	dirs []string
	// loaded maps each library's name to its file, or to "" if it is missing.
	loaded map[string]string
}

// loading is a file whose libraries are still to be found.
type loading struct {
	object
	file, origin string
	// inherited are the search folders passed down from the files that need this one.
	inherited []string
}

// copyProgram copies a program, with its interpreter or its loader and libraries.
func (c *pruner) copyProgram(program string) {
	end, _ := c.whole.Resolve(program)
	_, seen := c.Files[end]
	c.copyRunnable(program)
	if seen {
		return
	}
	if script, ok := bytes.CutPrefix(c.whole[end].Data, []byte("#!")); ok {
		line, _, _ := bytes.Cut(script, []byte("\n"))
		c.copyInterpreter(strings.Fields(string(line)), program)
		return
	}
	o, ok := c.open(program)
	if !ok || o.loader == "" {
		return
	}
	p := c.newProcess(o, program)
	p.load(loading{object: o, file: program, origin: path.Dir(end)})
	if path.Base(program) == xtables {
		p.loadExtensions(program)
	}
}

func (c *pruner) copyRunnable(name string) {
	end, _ := c.whole.Resolve(name)
	node := c.whole[end]
	node.Mode = 0o755
	c.whole[end] = node
	c.check(c.Files.Copy(c.whole, name))
}

func (c *pruner) copyInterpreter(line []string, script string) {
	if len(line) > 1 && path.Base(line[0]) == "env" {
		c.copyInterpreter(line[:1], script)
		line = []string{"/usr/bin/" + line[1]}
	}
	if len(line) == 0 {
		c.problem("%s names no interpreter", script)
		return
	}
	if _, ok := c.whole.Read(line[0]); ok {
		c.copyProgram(line[0])
	} else if busybox, has := c.findBusyBox(); slices.Contains(has, path.Base(line[0])) {
		c.copyAs(line[0], busybox)
	} else {
		c.problem("no interpreter %s, which %s needs", line[0], script)
	}
}

func (c *pruner) open(file string) (object, bool) {
	data, _ := c.whole.Read(file)
	o, err := parseObject(data)
	if err != nil {
		c.problem("%s is not a usable program or library: %v", file, err)
		return o, false
	}
	if arch := archOf(o.machine); arch != c.arch {
		c.problem("%s is built for %s, and the board is %s", file, arch, c.arch)
		return o, false
	}
	return o, true
}

func (c *pruner) newProcess(o object, program string) process {
	// A slot has no ld.so.cache, so glibc looks only in the folders that it was built with.
	p := process{pruner: c, libc: glibc, loaded: map[string]string{path.Base(o.loader): o.loader}}
	loader, _ := c.whole.Read(o.loader)
	p.dirs = compiledInDirs(loader, "/usr/lib/"+machines[o.machine].triplet, "/usr/lib64", "/usr/lib")
	if name, ok := strings.CutSuffix(path.Base(o.loader), ".so.1"); ok && strings.HasPrefix(name, "ld-musl-") {
		p.libc, p.dirs = musl, []string{"/lib", "/usr/local/lib", "/usr/lib"}
		file := path.Join(path.Dir(path.Dir(o.loader)), "etc", name+".path")
		if list, ok := c.whole.Read(file); ok {
			p.dirs = strings.FieldsFunc(string(list), func(r rune) bool { return r == ':' || r == '\n' })
			c.check(c.Files.Copy(c.whole, file))
		}
	}
	if _, ok := c.whole.Read(o.loader); !ok {
		c.reportMissing(o.loader, "no loader %s (%s), which %s needs", o.loader, p.libc, program)
	} else if _, ok := c.open(o.loader); ok {
		c.copyRunnable(o.loader)
	}
	return p
}

// compiledInDirs returns those of dirs that appear in a glibc loader, which differ between distributions. If none
// appears, it returns them all.
func compiledInDirs(loader []byte, dirs ...string) []string {
	named := slices.DeleteFunc(slices.Clone(dirs), func(dir string) bool {
		return !bytes.Contains(loader, []byte(dir+"/\x00"))
	})
	if len(named) == 0 {
		return dirs
	}
	return named
}

// reportMissing reports a missing library once, although a hundred files may need it.
func (c *pruner) reportMissing(library, format string, args ...any) {
	if !c.missing[library] {
		c.missing[library] = true
		c.problem(format, args...)
	}
}

// load goes breadth first, as loaders do: a library that the program finds by
// its own RUNPATH then serves the other libraries too.
func (p process) load(first loading) {
	for queue := []loading{first}; len(queue) > 0; queue = queue[1:] {
		by := queue[0]
		dirs, passed := p.searchDirs(by)
		for _, name := range by.needed {
			if _, ok := p.loaded[name]; ok || p.libc == musl && partOfMusl.MatchString(name) {
				continue
			}
			file := p.find(dirs, name)
			if p.loaded[name] = file; file == "" {
				p.reportMissing(p.libc+name, "no library %s (%s), which %s needs", name, p.libc, by.file)
			} else if o, ok := p.copyLibrary(file, by.file); ok {
				queue = append(queue, loading{object: o, file: file, origin: path.Dir(file), inherited: passed})
			}
		}
	}
}

// searchDirs returns where a file's libraries are looked for, and the folders that it passes on to them.
func (p process) searchDirs(l loading) (dirs, passed []string) {
	own := slices.Clone(l.rpath)
	if len(l.runpath) > 0 {
		own = slices.Clone(l.runpath)
	}
	for i, dir := range own {
		own[i] = strings.NewReplacer("${ORIGIN}", l.origin, "$ORIGIN", l.origin).Replace(dir)
	}
	if p.libc == glibc && len(l.runpath) > 0 {
		return slices.Concat(own, p.dirs), l.inherited
	}
	passed = slices.Concat(own, l.inherited)
	return slices.Concat(passed, p.dirs), passed
}

func (p process) find(dirs []string, name string) string {
	if strings.Contains(name, "/") {
		dirs = []string{"/"}
	}
	for _, dir := range dirs {
		file := path.Join(dir, name)
		if _, ok := p.whole.Read(file); ok && path.IsAbs(file) {
			return file
		}
	}
	return ""
}

func (p process) copyLibrary(file, neededBy string) (object, bool) {
	o, ok := p.open(file)
	if !ok {
		return o, false
	}
	if libc := o.libc(); libc != "" && libc != p.libc {
		p.reportMissing(p.libc+path.Base(file), "no library %s (%s), which %s needs: %s is built for %s",
			path.Base(file), p.libc, neededBy, file, libc)
		return o, false
	}
	p.check(p.Files.Copy(p.whole, file))
	return o, true
}

// loadExtensions adds the matches and targets that iptables opens as it runs.
// They are beside its library, or in another folder of the same loader.
func (p process) loadExtensions(program string) {
	dirs := p.dirs
	for name, file := range p.loaded {
		if strings.HasPrefix(name, "libxtables.") && file != "" {
			dirs = slices.Concat([]string{path.Dir(file)}, p.dirs)
		}
	}
	for _, dir := range dirs {
		dir = path.Join(dir, "xtables")
		end, _ := p.whole.Resolve(dir)
		files := p.whole.Glob(end + "/lib[ix]*.so")
		for _, file := range files {
			file = path.Join(dir, path.Base(file))
			if o, ok := p.copyLibrary(file, program); ok {
				p.load(loading{object: o, file: file, origin: dir})
			}
		}
		if len(files) > 0 {
			return
		}
	}
	p.problem("no xtables/libxt_*.so in %s, which %s needs", strings.Join(p.dirs, ", "), program)
}
