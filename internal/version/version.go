// Package version reads and orders release versions: Kubernetes' own, with a
// revision for changes to the OS alone.
//
//	v1.36.3-dev < v1.36.3 < v1.36.3-r1 < v1.36.3-r10 < v1.36.4
package version

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
)

// Version is a release's version. Equal versions compare equal with ==.
type Version struct {
	Major, Minor, Patch int
	// Revision is 0 for a Kubernetes version's first release, and Dev before it.
	Revision int
}

// Dev is the revision of a development build.
const Dev = -1

const number = `(0|[1-9][0-9]{0,5})`

var pattern = regexp.MustCompile(`^v?` + number + `\.` + number + `\.` + number + `(-dev|-r` + number + `)?$`)

// Parse reads a version. The "v" is optional, and "-r0" is the same as no revision.
func Parse(text string) (Version, error) {
	v, _, err := ParseRequest(text)
	return v, err
}

// ParseRequest is like Parse, but also reports whether text names a revision. In a user's request, a version without
// one means the highest revision.
func ParseRequest(text string) (v Version, pinned bool, err error) {
	match := pattern.FindStringSubmatch(text)
	if match == nil {
		return Version{}, false, fmt.Errorf("%q is not a version; write one like v1.36.3 or v1.36.3-r1", text)
	}
	field := func(i int) int {
		n, _ := strconv.Atoi(match[i]) // The pattern admits only digits or nothing, which is 0.
		return n
	}
	v = Version{Major: field(1), Minor: field(2), Patch: field(3), Revision: field(5)}
	if match[4] == "-dev" {
		v.Revision = Dev
	}
	return v, match[4] != "", nil
}

// MustParse is Parse for constants.
func MustParse(text string) Version {
	v, err := Parse(text)
	if err != nil {
		panic(err)
	}
	return v
}

func (v Version) String() string {
	text := fmt.Sprintf("v%d.%d.%d", v.Major, v.Minor, v.Patch)
	switch v.Revision {
	case 0:
		return text
	case Dev:
		return text + "-dev"
	}
	return fmt.Sprintf("%s-r%d", text, v.Revision)
}

// IsZero reports whether v is unset.
func (v Version) IsZero() bool { return v == Version{} }

// Kubernetes returns v without its revision.
func (v Version) Kubernetes() Version {
	v.Revision = 0
	return v
}

// Compare returns -1, 0 or 1 as v is below, equal to or above other.
func (v Version) Compare(other Version) int {
	return cmp.Or(
		cmp.Compare(v.Major, other.Major),
		cmp.Compare(v.Minor, other.Minor),
		cmp.Compare(v.Patch, other.Patch),
		cmp.Compare(v.Revision, other.Revision),
	)
}

// MarshalText implements encoding.TextMarshaler.
func (v Version) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (v *Version) UnmarshalText(text []byte) (err error) {
	*v, err = Parse(string(text))
	return err
}

// SameMinor reports whether both are of one Kubernetes minor, such as 1.36.
func (v Version) SameMinor(other Version) bool {
	return v.Major == other.Major && v.Minor == other.Minor
}
