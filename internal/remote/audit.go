package remote

import (
	"log/slog"
	"net/url"
	"regexp"
	"strings"
)

// auditLog records one client's commands in the agent's log.
type auditLog struct{ user, from string }

// started is logged before the command runs, because a command that reboots the node may never be seen to end.
func (a auditLog) started(args []string) { a.logger(args).Info("remote command") }

func (a auditLog) ended(args []string, exitStatus int) {
	a.logger(args).Info("remote command ended", "exitStatus", exitStatus)
}

func (a auditLog) refused(args []string, cause error) {
	a.logger(args).Warn("remote command refused", "cause", redactURLs(cause.Error()))
}

func (a auditLog) logger(args []string) *slog.Logger {
	var words []string
	for _, arg := range args {
		if arg != "--" {
			words = append(words, redactURLs(arg))
		}
	}
	return slog.With("user", a.user, "from", a.from, "command", strings.Join(words, " "))
}

// urlPattern runs to the end of the text, because a mistyped URL may have a space in its password or query.
var urlPattern = regexp.MustCompile(`(?s)[A-Za-z]+://.*`)

// redactURLs removes the parts of a URL that may hold a secret: its user, password, query and fragment.
func redactURLs(text string) string {
	return urlPattern.ReplaceAllStringFunc(text, func(match string) string {
		parsed, err := url.Parse(match)
		if err != nil {
			scheme, _, _ := strings.Cut(match, "://")
			return scheme + "://<hidden>"
		}
		return (&url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path}).String()
	})
}
