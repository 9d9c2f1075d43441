package base

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"monok8s.io/monok8s/internal/command"
)

// Debian is trixie, with its own kernel.
var Debian = Source{
	Distribution:   "debian",
	Suite:          "trixie",
	KernelPackages: []string{"linux-image-$ARCH"},
	Packages: []string{
		"busybox-static", "ca-certificates", "crun", "e2fsprogs", "iptables", "mount", "netbase", "nftables", "util-linux",
		"nfs-common", "open-iscsi",
	},
	Installer: mmdebstrap{},
}

type mmdebstrap struct{}

// recordPackages is a hook that writes the parts of dpkg's database which dpkgPackages reads. Extracting writes none.
const recordPackages = `set -e; cd "$1"; mkdir -p var/lib/dpkg/info
for deb in ${MMDEBSTRAP_ESSENTIAL:-var/cache/apt/archives/*.deb}; do
	dpkg-deb --field "./$deb" Package Version Architecture Source >>var/lib/dpkg/status
	printf 'Status: install ok unpacked\n\n' >>var/lib/dpkg/status
	dpkg-deb --fsys-tarfile "./$deb" | tar -tf - >"var/lib/dpkg/info/$(dpkg-deb --field "./$deb" Package).list"
done`

// plan lets mmdebstrap choose the mirror if the request names none.
func (mmdebstrap) plan(suite string, packages []string, o Request) (job, error) {
	if o.Keys != "" {
		return job{}, errors.New("--repo-keys is for the Alpine base; " +
			"Debian's packages are checked with the keys that this machine's apt trusts")
	}
	packages = slices.Concat(packages, o.Firmware)
	args := []string{
		"--variant=extract", "--format=tar", "--architectures=" + o.Arch, "--extract-hook=" + recordPackages,
		"--include=" + strings.ReplaceAll(strings.Join(packages, ","), "$ARCH", o.Arch),
	}
	if len(o.Firmware) > 0 {
		args = append(args, "--components=main,non-free-firmware")
	}
	run := func(ctx context.Context, entry string) error {
		// Nothing is run inside the base, so a user needs no namespace of their own.
		mode := "--mode=chrootless"
		if os.Geteuid() == 0 {
			mode = "--mode=root"
		}
		args := append(args, mode, "--", suite, filepath.Join(entry, archive))
		if o.Mirror != "" {
			args = append(args, o.Mirror)
		}
		_, err := command.Run(ctx, "mmdebstrap", args...)
		if errors.Is(err, exec.ErrNotFound) {
			return errors.New("the Debian base needs mmdebstrap; run: sudo apt-get install mmdebstrap debian-archive-keyring")
		}
		if err != nil {
			return fmt.Errorf("fetching debian %s (--mirror names another source): %w", suite, err)
		}
		return nil
	}
	return job{inputs: slices.Concat(args, []string{suite, o.Mirror}), run: run}, nil
}
