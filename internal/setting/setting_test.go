package setting_test

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"

	"github.com/holdfast/holdfast/internal/check"
	"github.com/holdfast/holdfast/internal/setting"
)

func TestACommandGivesSettingsItsOwnNames(t *testing.T) {
	names := setting.Names{"WithSpool": "--spool", "WithMaxAge": "--max-age", "WithFallback": "--fallback", "WithEndpointURL": "--endpoint"}
	old, bad := setting.Limit("WithMaxAge", "too old"), errors.New("bad")
	for want, err := range map[string]error{
		"3 dropped: too old (see --max-age)":     fmt.Errorf("holdfast: 3 dropped: %w", old),
		"too old (see --max-age)\n--spool: bad":  errors.Join(old, setting.Invalid("WithSpool", bad)),
		"--fallback: bad":                        setting.Invalid("WithFallback", setting.Invalid("WithEndpointURL", bad)),
		"--fallback: WithProxy: bad":             setting.Invalid("WithFallback", setting.Invalid("WithProxy", bad)),
		"--spool: mkdir /WithSpool: bad":         setting.Invalid("WithSpool", &fs.PathError{Op: "mkdir", Path: "/WithSpool", Err: bad}),
		"a backend's own words (see WithMaxAge)": errors.New("a backend's own words (see WithMaxAge)"),
	} {
		check.Equal(t, "text", names.Describe(err), want)
	}
}
