package sbom

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// LicenseChoice is one entry of a component's licences.
type LicenseChoice struct {
	License License `json:"license"`
}

// License has either an SPDX ID or, for any other licence, a name.
type License struct {
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
}

// spdxIDs are the IDs that a document may use. CycloneDX refuses an ID that SPDX doesn't have.
var spdxIDs = strings.Fields(`
	0BSD AGPL-3.0-only AGPL-3.0-or-later Apache-2.0 Artistic-2.0 Beerware BSD-1-Clause BSD-2-Clause BSD-2-Clause-Views
	BSD-3-Clause BSD-3-Clause-Attribution BSD-4-Clause BSD-4-Clause-UC BSL-1.0 bzip2-1.0.6 CC-BY-3.0 CC-BY-4.0
	CC-BY-SA-3.0 CC-BY-SA-4.0 CC0-1.0 curl EPL-2.0 FSFAP FSFUL FSFULLR GPL-1.0-only GPL-1.0-or-later GPL-2.0-only
	GPL-2.0-or-later GPL-3.0-only GPL-3.0-or-later ISC Latex2e LGPL-2.0-only LGPL-2.0-or-later LGPL-2.1-only
	LGPL-2.1-or-later LGPL-3.0-only LGPL-3.0-or-later MIT MIT-0 MIT-CMU MPL-1.1 MPL-2.0 OLDAP-2.8 OpenSSL RSA-MD
	Sleepycat Unicode-DFS-2016 Unlicense X11 Zlib`)

// debianNames maps Debian's own names for licences to SPDX's.
var debianNames = map[string]string{"Expat": "MIT", "Apache-2": "Apache-2.0", "OpenLDAP-2.8": "OLDAP-2.8"}

// gnuLicense matches a short name such as GPL-2 or LGPL-2.1+.
var gnuLicense = regexp.MustCompile(`^([AL]?GPL-\d)(\.\d)?(\+?)$`)

func licenseNamed(name string) License {
	id := cmp.Or(debianNames[name], name)
	if parts := gnuLicense.FindStringSubmatch(name); parts != nil {
		suffix := "-only"
		if parts[3] == "+" {
			suffix = "-or-later"
		}
		id = parts[1] + cmp.Or(parts[2], ".0") + suffix
	}
	if i := slices.IndexFunc(spdxIDs, func(known string) bool { return strings.EqualFold(known, id) }); i >= 0 {
		return License{ID: spdxIDs[i]}
	}
	return License{Name: name}
}

// licenseChoices returns each of the named licences once, in order.
func licenseChoices(names []string) (choices []LicenseChoice) {
	for _, name := range names {
		choices = append(choices, LicenseChoice{licenseNamed(name)})
	}
	slices.SortFunc(choices, func(a, b LicenseChoice) int { return strings.Compare(a.name(), b.name()) })
	return slices.Compact(choices)
}

func (c LicenseChoice) name() string { return cmp.Or(c.License.ID, c.License.Name) }
