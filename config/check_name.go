package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/util/validation"
)

var (
	notInDomain = regexp.MustCompile(`[^a-z0-9.]+`)
	clusterName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,62}$`)
	linkName    = regexp.MustCompile(`^\w[\w.-]{0,14}$`)
)

func isDNSLabel(text string) bool { return len(validation.IsDNS1123Label(text)) == 0 }

func isDomain(text string) bool {
	return len(text) <= validation.DNS1123SubdomainMaxLength &&
		!slices.ContainsFunc(strings.Split(text, "."), func(label string) bool { return !isDNSLabel(label) })
}

// checkName suggests the nearest valid name in its error, but never corrects a name itself.
func checkName(text string, valid func(string) bool, rule string) error {
	if valid(text) {
		return nil
	}
	// Suggest nothing for a misplaced secret, or for a name that would lose non-ASCII letters.
	suggestion := strings.Trim(notInDomain.ReplaceAllString(strings.ToLower(text), "-"), "-.")
	if valid(suggestion) && !secretLike.MatchString(text) && len(text) == utf8.RuneCountInString(text) {
		rule += "; try " + quote(suggestion)
	}
	return fmt.Errorf("%s must be %s", quote(text), rule)
}

func checkDNSLabel(text string) error {
	return checkName(text, isDNSLabel, "up to 63 lower-case letters, digits and inner hyphens")
}

func checkDomain(text string) error {
	return checkName(text, isDomain, "a DNS name of lower-case letters, digits, inner hyphens and dots")
}

// checkNodeName limits a name to the length of a label's value, because it becomes the value of
// kubernetes.io/hostname. It also checks the hostname, which is the default node name.
func checkNodeName(text string) error {
	valid := func(name string) bool { return isDomain(name) && len(name) <= validation.DNS1123LabelMaxLength }
	return checkName(text, valid, "up to 63 lower-case letters, digits, inner hyphens and dots")
}

func checkSearchDomain(text string) error {
	if isDomain(strings.ToLower(strings.TrimSuffix(text, "."))) {
		return nil
	}
	if strings.ContainsAny(text, ", ") {
		return fmt.Errorf("%s is more than one name; give each as its own item", quote(text))
	}
	return checkDomain(text)
}

func checkClusterName(text string) error {
	return checkName(text, clusterName.MatchString, "up to 63 letters, digits, hyphens, dots and underscores")
}

func checkLinkName(text string) error {
	if !linkName.MatchString(text) {
		return fmt.Errorf("%s is not a link's name; write one of up to 15 characters, like eth0", quote(text))
	}
	return nil
}

func oneOf[T ~string](choices ...T) func(string) error {
	var names []string
	for _, choice := range choices {
		names = append(names, string(choice))
	}
	return func(text string) error {
		if slices.Contains(names, text) {
			return nil
		}
		message := fmt.Sprintf("%s must be %s", quote(text), strings.Join(names, " or "))
		if near, like := nearest(text, names); like {
			message += fmt.Sprintf("; try %q", near)
		}
		return errors.New(message)
	}
}

// checkText checks free text. It accepts newlines and tabs, which every output format can carry, but no other control
// characters.
func checkText(text string) error {
	for _, r := range text {
		if r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			return fmt.Errorf("has the control character %U; remove it", r)
		}
	}
	return nil
}
