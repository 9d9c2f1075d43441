package rootfs

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"monok8s.io/monok8s/internal/command"
)

// origin returns a checkout's revision and its build time, which is SOURCE_DATE_EPOCH or else the commit's time. The
// current time would make builds differ.
func origin(ctx context.Context, source string) (revision, built string, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	git := func(args ...string) (string, error) {
		out, err := command.Command{Name: "git", Args: args, Dir: source, Env: []string{"GIT_OPTIONAL_LOCKS=0"}}.Run(ctx)
		return strings.TrimSpace(string(out)), err
	}
	revision, seconds := "unknown", "0"
	// A source archive has no git history, and must still build.
	if head, err := git("log", "-1", "--no-show-signature", "--format=%H %ct"); err == nil {
		revision, seconds, _ = strings.Cut(head, " ")
		if changes, _ := git("status", "--porcelain"); changes != "" {
			revision += "-dirty"
		}
	}
	if epoch := os.Getenv("SOURCE_DATE_EPOCH"); epoch != "" {
		seconds = epoch
	}
	unix, err := strconv.ParseInt(seconds, 10, 64)
	if err != nil {
		return "", "", fmt.Errorf("SOURCE_DATE_EPOCH: %q is not a number of seconds", seconds)
	}
	return revision, time.Unix(unix, 0).UTC().Format(time.RFC3339), ctx.Err()
}
