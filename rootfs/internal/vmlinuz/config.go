package vmlinuz

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"monok8s.io/monok8s/rootfs/internal/unpack"
)

// Config holds the options that a kernel was built with.
type Config struct {
	Text []byte
	// Options are by name, without CONFIG_. One that "is not set" is "n".
	Options map[string]string
}

var (
	option = regexp.MustCompile(`(?m)^(?:CONFIG_(\w+)=(\S*)|# CONFIG_(\w+) is not set)`)
	title  = regexp.MustCompile(`(?m)^# Linux/(\w+) (\d+\.\d+)\S* Kernel Configuration`)
)

// ParseConfig reads a config, which may be compressed as /proc/config.gz is.
// It refuses one whose title shows that it belongs to another kernel.
func (k Kernel) ParseConfig(data []byte, arch string) (Config, error) {
	text, err := unpack.Bytes(data)
	if err != nil {
		return Config{}, err
	}
	c := Config{Text: text, Options: map[string]string{}}
	for _, match := range option.FindAllStringSubmatch(string(text), -1) {
		if match[1] != "" {
			c.Options[match[1]] = match[2]
		} else {
			c.Options[match[3]] = "n"
		}
	}
	if len(c.Options) == 0 {
		return Config{}, errors.New("it is not a kernel config: it has no CONFIG_ line")
	}
	t := title.FindStringSubmatch(string(text))
	if t != nil && (t[1] == "x86" || t[1] == "x86_64") {
		t[1] = "amd64"
	}
	// Distributions number their patch levels in their own way.
	if t != nil && (t[1] != arch || !strings.HasPrefix(k.Release, t[2]+".")) {
		return Config{}, fmt.Errorf("it is the config of Linux %s for %s, and the kernel is %s for %s",
			t[2], t[1], k.Release, arch)
	}
	return c, nil
}

// BuildsIn guesses from a module's name whether it is built in, for a kernel
// that came without its list. An option's name usually contains its module's,
// with more words: RTC_DRV_PL031 makes rtc-pl031.
func (c Config) BuildsIn(module string) bool {
	name := strings.ToUpper(strings.ReplaceAll(module, "-", "_"))
	if value, ok := c.Options[name]; ok {
		return value == "y"
	}
	for option, value := range c.Options {
		words := strings.Split(option, "_")
		lacks := func(word string) bool { return !slices.Contains(words, word) }
		if value == "y" && !slices.ContainsFunc(strings.Split(name, "_"), lacks) {
			return true
		}
	}
	return false
}

// Generated reports whether the kernel's build wrote the config, and so left no option out.
func (c Config) Generated() bool { return title.Match(c.Text) }
