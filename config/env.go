package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var (
	assignment = regexp.MustCompile(`^(?:export\s+)?([\w.-]+)\s*=(.*)$`)
	leadingKey = regexp.MustCompile(`^(?:export\s+)?(` + envPrefix + `[A-Z_]+)\b`)
	comment    = regexp.MustCompile(`\s#`)
	secondKey  = regexp.MustCompile(`(^|[\s;])` + envPrefix + `[A-Z_]+=`)
)

func (l *loader) readEnv(s source) {
	var keys []string
	for _, f := range l.fields {
		keys = append(keys, f.envKey())
	}
	seen := map[string]int{}
	for i, line := range strings.Split(s.text, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		match := assignment.FindStringSubmatch(line)
		if match == nil {
			// Name only the key, because the rest of the line may be a secret.
			at := s.at(i+1, "")
			if key := leadingKey.FindStringSubmatch(line); key != nil {
				at.field = shorten(key[1])
			}
			l.refuseFile(at, errors.New("the line is not KEY=value; start it with # if it is a comment"))
			continue
		}
		key, at := match[1], s.at(i+1, shorten(match[1]))
		switch index := slices.Index(keys, key); {
		case index < 0:
			l.unknownEnvKey(at, keys)
		case seen[key] > 0:
			l.accept(l.fields[index], at, repeated(seen[key]))
		default:
			seen[key] = at.line
			l.setFromEnv(l.fields[index], at, match[2])
		}
	}
}

func repeated(firstLine int) error {
	return fmt.Errorf("is repeated: it is already set on line %d; keep one", firstLine)
}

func (l *loader) unknownEnvKey(at place, keys []string) {
	if l.problems.full() {
		l.problems.dropped++
		return
	}
	var offered []string
	for i, f := range l.fields {
		if !f.yamlOnly {
			offered = append(offered, keys[i])
		}
	}
	near, like := nearest(at.field, offered)
	if like {
		l.faulty[l.fields[slices.Index(keys, near)].path] = true
	}
	l.problems.add(at, unknown("key", near, like))
}

func unknown(what, near string, like bool) error {
	if like {
		return fmt.Errorf("unknown %s; did you mean %q?", what, near)
	}
	return fmt.Errorf("unknown %s; the nearest is %q, and `ctl create config` shows them all", what, near)
}

func (l *loader) setFromEnv(f field, at place, raw string) {
	if f.yamlOnly {
		l.accept(f, at, fmt.Errorf("can be set only in YAML, as %s", f.path))
		return
	}
	// Messages give both names, because the docs and the published MonoKSConfig use the path.
	at.field += " (" + f.path + ")"
	text, err := envValue(raw)
	if !l.accept(f, at, err) {
		return
	}
	kept := l.keptPairs(f, text == "")
	l.begin(f, at)
	switch {
	case f.list != nil:
		var items []value
		for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
			items = append(items, value{at: at, text: item})
		}
		l.setList(f, items)
	case f.pairs != nil:
		l.setPairs(f, kept, l.envPairs(f, at, text))
	default:
		l.setScalar(f, value{at: at, text: text})
	}
}

func (l *loader) envPairs(f field, at place, text string) (entries []value) {
	for entry := range strings.SplitSeq(text, ",") {
		key, text, found := strings.Cut(entry, "=")
		key = strings.TrimSpace(key)
		if found {
			entries = append(entries, value{at, key, strings.TrimSpace(text)})
		} else if key != "" {
			l.accept(f, at, fmt.Errorf(`%s has no "="; write key=value,key=value, or use YAML for a value with a comma`,
				quote(key)))
		}
	}
	return entries
}

// envValue removes the quotes and the comment from what follows an "=". It expands nothing.
func envValue(raw string) (string, error) {
	text := strings.TrimSpace(raw)
	if strings.IndexAny(text, `"'`) == 0 {
		return unquote(text)
	}
	text = strings.TrimSpace(comment.Split(raw, 2)[0])
	if secondKey.MatchString(text) {
		return "", errors.New("has another setting on the same line; give each its own")
	}
	return text, checkUnquoted(text)
}

// unquote reads quotes as a shell does, so that a file written for one means
// the same here.
func unquote(text string) (string, error) {
	mark := text[0]
	var inside []byte
	for i := 1; i < len(text); i++ {
		if text[i] == mark {
			if rest := strings.TrimSpace(text[i+1:]); rest != "" && rest[0] != '#' {
				return "", errors.New("has text after its closing quote; put one pair of quotes around the whole value")
			}
			return string(inside), nil
		}
		if mark == '"' && text[i] == '\\' && strings.IndexAny(text[i+1:min(i+2, len(text))], "\"\\$`") == 0 {
			i++
		}
		inside = append(inside, text[i])
	}
	return "", fmt.Errorf("has no closing %c; a value must end on its line", mark)
}
