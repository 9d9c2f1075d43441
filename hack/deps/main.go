// Command deps makes sure that this machine has the packages that a make target
// needs. As root it installs those that are missing; otherwise it names the
// command that does. The flags of `ctl image build` may follow the target.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"monok8s.io/monok8s/hack/internal/buildflags"
	"monok8s.io/monok8s/internal/command"
)

// need is a Debian or Ubuntu package, with a program or file that shows it is there.
type need struct{ pkg, evidence string }

var (
	forDebianBase = []need{
		{"mmdebstrap", "mmdebstrap"},
		{"debian-archive-keyring", "/usr/share/keyrings/debian-archive-keyring.gpg"},
	}
	forVM = []need{
		{"qemu-system-arm", "qemu-system-aarch64"},
		{"u-boot-qemu", "/usr/lib/u-boot/qemu_arm64/u-boot.bin"},
		{"qemu-efi-aarch64", "/usr/share/AAVMF/AAVMF_CODE.fd"},
		{"qemu-system-x86", "qemu-system-x86_64"},
		{"ovmf", "/usr/share/OVMF/OVMF_CODE_4M.fd"},
	}
	// Tests check our formats against independent tools.
	forTest = slices.Concat(forDebianBase, forVM, []need{
		{"cryptsetup-bin", "veritysetup"},
		{"dosfstools", "fsck.fat"},
		{"e2fsprogs", "e2fsck"},
		{"gcc", "gcc"}, // The race detector needs a C compiler and the C library's headers.
		{"gdisk", "sgdisk"},
		{"git", "git"},
		{"grub-emu", "grub-emu"},
		{"iproute2", "ip"},
		{"iptables", "iptables"},
		{"libc6-dev", "/usr/include/stdlib.h"},
		{"libubootenv-tool", "fw_printenv"},
		{"mtools", "mcopy"},
		promtool,
		{"nftables", "nft"},
		{"sqlite3", "sqlite3"},
		{"u-boot-tools", "mkimage"},
		{"util-linux", "nsenter"},
		{"zstd", "zstd"},
	})
	forUnit  = slices.Concat(forTest, []need{{"kubernetes-client", "kubectl"}})
	forBench = slices.Concat(forTest, []need{{"curl", "curl"}, {"openssl", "openssl"}, {"time", "time"}})
)

func needsOf(target string, flags buildflags.List) (needs []need, known bool) {
	if flags.FetchesDebian() {
		needs = forDebianBase
	}
	needs, known = map[string][]need{
		"image": needs, "run": slices.Concat(needs, forVM), "test": forTest, "unit": forUnit, "bench": forBench,
	}[target]
	return needs, known
}

func run(args []string) error {
	if len(args) == 0 {
		return errUsage
	}
	flags, err := buildflags.Parse(args[1:])
	if err != nil {
		return err
	}
	needs, known := needsOf(args[0], flags)
	if !known {
		return errUsage
	}
	ctx, root := context.Background(), os.Geteuid() == 0
	err = ensure(ctx, needs, root, os.Stderr)
	for _, program := range condaPrograms[args[0]] {
		err = errors.Join(err, program.ensure(ctx, "/usr/local/bin", root, os.Stderr))
	}
	return err
}

var errUsage = errors.New("usage: deps image|run|test|unit|bench [--FLAG VALUE ...]")

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func ensure(ctx context.Context, needs []need, root bool, log io.Writer) error {
	packages := missing(needs)
	if len(packages) == 0 {
		return nil
	}
	if _, err := exec.LookPath("apt-get"); err != nil {
		return fmt.Errorf("packages are missing, and there is no apt-get to install them; Debian calls them: %s",
			strings.Join(packages, " "))
	}
	install := append([]string{"install", "-y", "--no-install-recommends"}, packages...)
	install = slices.DeleteFunc(install, func(word string) bool { return word == promtool.pkg })
	if !root {
		advice := "sudo apt-get update && sudo apt-get " + strings.Join(install, " ")
		if slices.Contains(packages, promtool.pkg) {
			advice += "\n  (cd $(mktemp -d) && sudo sh -ec '" + unpackPromtool + "')"
		}
		return errors.New("packages are missing; install them with:\n\n  " + advice)
	}
	fmt.Fprintln(log, "Installing", strings.Join(packages, " "))
	for _, args := range [][]string{{"update"}, install} {
		apt := command.Command{Name: "apt-get", Args: args, Env: []string{"DEBIAN_FRONTEND=noninteractive"}}
		if _, err := apt.Run(ctx); err != nil {
			return err
		}
	}
	if slices.Contains(packages, promtool.pkg) {
		if err := addPromtool(ctx); err != nil {
			return err
		}
	}
	if packages := missing(needs); len(packages) > 0 {
		return fmt.Errorf("apt-get succeeded, but the files of these packages are still missing; check PATH: %s",
			strings.Join(packages, " "))
	}
	return nil
}

func missing(needs []need) (packages []string) {
	for _, n := range needs {
		_, err := exec.LookPath(n.evidence)
		if strings.HasPrefix(n.evidence, "/") {
			_, err = os.Stat(n.evidence)
		}
		if err != nil {
			packages = append(packages, n.pkg)
		}
	}
	return packages
}
