package base

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"monok8s.io/monok8s/internal/cache"
)

// archive is the file in a cache entry that holds a root file system.
const archive = "root.tar"

// warnings is an optional file in a cache entry. Every build that uses the entry prints it.
const warnings = "warnings"

// Source says which of a distribution's packages make a base, and what fetches them.
type Source struct {
	Distribution, Suite string
	// SuiteByKube has the suite to use instead, for a Kubernetes minor.
	SuiteByKube map[string]string
	// KernelPackages bring the kernel and its modules. $ARCH in Debian's is the architecture.
	KernelPackages []string
	Packages       []string
	// ClusterPackages are left out of a release without Kubernetes.
	ClusterPackages []string
	Installer       installer
}

// Request is what one build asks of a Source.
type Request struct {
	Arch string
	// Mirror is a repository's URL or folder, and Keys a folder of the public
	// keys that sign it. Either may be empty, for this machine's own.
	Mirror, Keys string
	// Kernel is false if the user brings one.
	Kernel bool
	// Kube is the Kubernetes minor, or empty.
	Kube string
	// Firmware are packages of Debian's. Another distribution ignores them.
	Firmware []string
}

// An installer drives a distribution's package tool.
type installer interface {
	// plan checks a request. It needs neither the package tool nor the network.
	plan(suite string, packages []string, o Request) (job, error)
}

// A job unpacks packages, and runs none of their scripts.
type job struct {
	// inputs are the values that affect the result. They make up the cache key.
	inputs []string
	// run fills a cache entry.
	run func(ctx context.Context, entry string) error
}

// Fetch returns a folder of the cache that holds the whole base as its archive.
// The packages are fetched only once.
func (s Source) Fetch(ctx context.Context, o Request, log io.Writer) (entry string, err error) {
	job, err := s.Installer.plan(cmp.Or(s.SuiteByKube[o.Kube], s.Suite), s.packages(o), o)
	if err != nil {
		return "", err
	}
	name := fmt.Sprintf("base/%s-%s-%s", s.Distribution, o.Arch, cache.Key(job.inputs...))
	entry, err = cache.Entry(ctx, name, func(dir string) error {
		fmt.Fprintf(log, "Fetching %s for %s (about a minute the first time)\n", s.Distribution, o.Arch)
		ctx, cancel := context.WithTimeout(ctx, time.Hour)
		defer cancel()
		return job.run(ctx, dir)
	})
	if err != nil {
		return "", err
	}
	if text, err := os.ReadFile(filepath.Join(entry, warnings)); err == nil {
		fmt.Fprintf(log, "%s", text)
	}
	return entry, nil
}

func (s Source) packages(o Request) []string {
	packages := slices.Clone(s.Packages)
	if o.Kernel {
		packages = slices.Insert(packages, 0, s.KernelPackages...)
	}
	if o.Kube != "" {
		packages = append(packages, s.ClusterPackages...)
	}
	return packages
}
