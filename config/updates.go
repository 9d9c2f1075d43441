package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // A node has no zones of its own.
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"monok8s.io/monok8s/api/v1alpha1"
)

// UpgradeOf returns the OSUpgrade that checked settings ask for, without its login.
func UpgradeOf(u v1alpha1.UpdatesSpec) v1alpha1.OSUpgradeSpec {
	duration := func(text string) *metav1.Duration {
		d, _ := time.ParseDuration(text) // The config's check has parsed it.
		return &metav1.Duration{Duration: d}
	}
	spec := v1alpha1.OSUpgradeSpec{
		DesiredVersion: cmp.Or(u.Channel, "stable"), Catalog: &v1alpha1.CatalogSource{URL: u.CatalogURL},
		Follow: duration(cmp.Or(u.Follow, "1h")), ReportURL: u.ReportURL,
	}
	if u.HealthTimeout != "" {
		spec.HealthTimeout = duration(u.HealthTimeout)
	}
	spec.Window, _ = parseWindow(u.Window) // As above.
	return spec
}

func (l *loader) checkUpdates() {
	if l.config.Spec.Updates.CatalogURL != "" || !l.known(pathCatalog) {
		return
	}
	for _, f := range l.fields {
		at, set := l.origins[f.path]
		if set && strings.HasPrefix(f.path, "spec.updates.") && *f.text != "" && at.file != inForcePlace {
			l.problems.add(at, fmt.Errorf("does nothing without %s; set that too", pathCatalog))
			return
		}
	}
}

// checkUpdateURL never quotes the text, since it may hold a password.
func checkUpdateURL(text string) error {
	u, err := url.Parse(text)
	switch {
	case err != nil || len(text) > 4096 || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return errors.New("is not an http:// or https:// URL")
	case u.User != nil:
		return errors.New("may not hold a user or password, because every node could read it; use catalogLogin")
	}
	return nil
}

var channelName = regexp.MustCompile(`^(v|v[-a-z][-a-z0-9]{0,61}|[a-uw-z][-a-z0-9]{0,62})$`)

func checkChannel(text string) error {
	if !channelName.MatchString(text) {
		return fmt.Errorf("%s is not a channel's name; write one like stable or beta", quote(text))
	}
	return nil
}

func durationFrom(least time.Duration) func(string) error {
	return func(text string) error {
		if d, err := time.ParseDuration(text); err != nil || d < least || d > 10000*time.Hour {
			return fmt.Errorf("%s is not a duration from %s to 10000h; write one like 30m or 6h", quote(text), least)
		}
		return nil
	}
}

func checkCatalogLogin(text string) error {
	if strings.ContainsFunc(text, unicode.IsControl) || strings.HasPrefix(text, ":") {
		return errors.New("is neither a token nor USER:PASSWORD, on one line")
	}
	return nil
}

func checkWindow(text string) error {
	_, err := parseWindow(text)
	return err
}

var (
	weekdays    = []string{"Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"}
	windowHours = regexp.MustCompile(`^((?:[01][0-9]|2[0-3]):[0-5][0-9])-((?:[01][0-9]|2[0-3]):[0-5][0-9])$`)
)

// parseWindow returns nil for an empty text.
func parseWindow(text string) (*v1alpha1.Window, error) {
	words := strings.Fields(strings.ReplaceAll(text, ",", " "))
	if len(words) == 0 {
		return nil, nil
	}
	w := new(v1alpha1.Window)
	for _, word := range words {
		hours := windowHours.FindStringSubmatch(word)
		_, zoneErr := time.LoadLocation(word)
		switch {
		case slices.Contains(weekdays, word) && !slices.Contains(w.Days, word):
			w.Days = append(w.Days, word)
		case hours != nil && w.Start == "" && hours[1] != hours[2]:
			w.Start, w.End = hours[1], hours[2]
		case zoneErr == nil && word != "Local" && w.TimeZone == "":
			w.TimeZone = word
		default:
			return nil, fmt.Errorf("%s doesn't fit; write days, hours and a time zone, as in %q",
				quote(word), "Sat,Sun 22:00-04:00 Europe/Berlin")
		}
	}
	return w, nil
}
