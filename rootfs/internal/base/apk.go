package base

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"monok8s.io/monok8s/internal/command"
	"monok8s.io/monok8s/internal/durable"
	"monok8s.io/monok8s/rootfs/internal/tree"
)

// apk drives apk-tools 2 or 3.
type apk struct {
	// Host is the root in which to look for this machine's repositories and keys.
	Host string
}

var apkArch = map[string]string{"arm64": "aarch64", "amd64": "x86_64"}

func (a apk) plan(suite string, packages []string, o Request) (job, error) {
	arch, ok := apkArch[o.Arch]
	if !ok {
		return job{}, fmt.Errorf("there is no Alpine base for %s", o.Arch)
	}
	repos, reposErr := a.repositories(o.Mirror, suite, arch)
	keys, keysErr := a.keys(o.Keys, arch)
	if err := errors.Join(reposErr, keysErr); err != nil {
		return job{}, err
	}
	run := func(ctx context.Context, entry string) error {
		program, err := findAPK()
		if err != nil {
			return err
		}
		lines, err := repos.list(ctx)
		if err != nil {
			return err
		}
		in := apkAdd{program: program, arch: arch, keys: keys.dir, work: filepath.Join(entry, "work"), packages: packages}
		root, err := in.unpack(ctx, lines)
		if err != nil {
			return err
		}
		return errors.Join(saveUnpacked(entry, root, o.Kube), os.RemoveAll(in.work))
	}
	// apkDatabase is in the key so that an entry which was saved without it is not used.
	inputs := slices.Concat([]string{suite, o.Kube, apkDatabase}, packages, repos.inputs, keys.inputs)
	return job{inputs: inputs, run: run}, nil
}

func findAPK() (string, error) {
	for _, name := range []string{"apk", "apk.static"} {
		if program, err := exec.LookPath(name); err == nil {
			return program, nil
		}
	}
	return "", errors.New("the Alpine base needs apk or apk.static on the PATH; " +
		"any Alpine mirror has the package apk-tools-static " +
		"for this machine's architecture, a .tar.gz by another name whose sbin/apk.static runs on any Linux " +
		"(see docs/how-to/alpine.md)")
}

// apkAdd is one run of apk, which writes only under work.
type apkAdd struct {
	program, arch, keys, work string
	packages                  []string
}

func (a apkAdd) root() string         { return filepath.Join(a.work, "root") }
func (a apkAdd) repositories() string { return filepath.Join(a.work, "repositories") }

func (a apkAdd) command(asRoot bool) command.Command {
	args := []string{
		"add", "--initdb", "--no-scripts", "--no-cache", "--no-progress",
		"--root", a.root(), "--arch", a.arch, "--keys-dir", a.keys, "--repositories-file", a.repositories(),
	}
	// --no-chown is the only name for apk 3's --usermode that apk 2 knows too. apk 3 requires it of a user, and
	// refuses it from root.
	if !asRoot {
		args = append(args, "--no-chown")
	}
	// apk 3 would take more options from this machine's config, even --allow-untrusted.
	return command.Command{Name: a.program, Args: append(args, a.packages...), Env: []string{"APK_CONFIG=" + os.DevNull}}
}

func (a apkAdd) unpack(ctx context.Context, repositories []string) (tree.Tree, error) {
	if err := os.MkdirAll(a.root(), 0o755); err != nil {
		return nil, err
	}
	// Make proc a file. If it were a folder, apk 2 as root would mount /proc on it, and the mount would stay if apk
	// were killed.
	if err := os.WriteFile(filepath.Join(a.root(), "proc"), nil, 0o644); err != nil {
		return nil, err
	}
	// Netfilter has files, such as libxt_mark.so and libxt_MARK.so, that differ only in case.
	if _, err := os.Stat(filepath.Join(a.root(), "PROC")); err == nil {
		return nil, errors.New("the Alpine base needs a case-sensitive file system, " +
			"and the build cache is not on one; set MONOK8S_CACHE to a folder that is")
	}
	if err := os.WriteFile(a.repositories(), []byte(strings.Join(repositories, "\n")+"\n"), 0o600); err != nil {
		return nil, err
	}
	var stderr bytes.Buffer
	add := a.command(os.Geteuid() == 0)
	add.Log = &stderr
	stdout, err := add.Run(ctx)
	if exit := new(exec.ExitError); err != nil && !errors.As(err, &exit) {
		return nil, err
	}
	if err := checkAPKOutput(err != nil, stderr.String()+string(stdout)); err != nil {
		return nil, err
	}
	// As root, apk makes devices, which a tree can't hold.
	if err := os.RemoveAll(filepath.Join(a.root(), "dev")); err != nil {
		return nil, err
	}
	return tree.ReadDir(a.root())
}

// apkProgress matches the lines that a successful run prints. One is apk 2's complaint that a user can't give folders
// to root.
var apkProgress = regexp.MustCompile(`^(fetch |\( *\d+/\d+\) |OK: |ERROR: \d+ errors updating directory permissions|$)`)

// checkAPKOutput explains a failure of apk, and fails on any bad signature. For an index with a bad signature, apk 2
// only warns, and may then fail because it can't find the packages.
func checkAPKOutput(failed bool, output string) error {
	advice := "--mirror names another source"
	cause, _, _ := strings.Cut(output, "ERROR: unable to select packages")
	switch {
	case strings.Contains(cause, "UNTRUSTED"):
		output = cause
		advice = "none of the keys signed that; " +
			"--repo-keys names a folder of those that did, each under its original file name"
	case strings.Contains(cause, "BAD signature"):
		output, advice = cause, "the repository is damaged, or a key in --repo-keys has the right name and the wrong content"
	case !failed:
		return nil
	case strings.Contains(output, "no such package"):
		advice = "the base needs both main and community of a branch that has these packages; " + advice
	}
	var details strings.Builder
	for line := range strings.Lines(output) {
		if line = strings.TrimRight(line, " \n"); !apkProgress.MatchString(line) {
			details.WriteString("  " + line + "\n")
		}
	}
	return fmt.Errorf("apk could not fetch the Alpine base:\n%s%s", &details, advice)
}

// apkState matches apk's own files, which hold times, paths and owners of this machine. A slot takes none of them.
var apkState = regexp.MustCompile(`^/(proc|etc/apk|(usr/)?lib/apk|tmp|var)(/|$)`)

// saveUnpacked fills a cache entry from what apk unpacked. Of apk's own files, it keeps only the list of packages.
func saveUnpacked(entry string, root tree.Tree, kube string) error {
	installed, _ := root.Read(apkDatabase)
	if warning := crioSkew(installed, kube); warning != "" {
		if err := os.WriteFile(filepath.Join(entry, warnings), []byte(warning), 0o644); err != nil {
			return err
		}
	}
	for name := range root {
		if apkState.MatchString(name) {
			delete(root, name)
		}
	}
	if err := root.Put(apkDatabase, tree.File(installed)); err != nil {
		return err
	}
	return durable.Write(filepath.Join(entry, archive), 0o644, func(f *os.File) error { return root.WriteTar(f) })
}
