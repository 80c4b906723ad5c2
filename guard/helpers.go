package guard

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// helperName allows no path and no arguments. The host writes the configuration, and must not be able to run
// anything in the enclave but what the measured image offers for this purpose.
var helperName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,63}$`)

// confined reports whether the guard may start only programs of its image. The host writes a bundle, and could call real
// hardware simulated to get a program run there as root.
func (c *Config) confined() bool { return c.TEE != "simulated" || c.named.bundled }

// loadHelper reads a name in the helper folder or, unless confined, a path, which it makes absolute.
func loadHelper(v yamlfile.Value, what, example string, confined bool) string {
	if helperName.MatchString(v.Text()) {
		return v.Text()
	}
	if confined || !strings.Contains(v.Text(), "/") {
		v.Fail(`must be the bare name of a %s in the enclave's helper folder: lowercase letters, digits, - and _. `+
			`A path, such as %s, works only with "tee: simulated" and without a bundle`, what, example)
	}
	path, err := filepath.Abs(v.Path())
	v.Check(err)
	return path
}

// helperPath returns the absolute path of what [loadHelper] read.
func helperPath(folder, helper string) (string, error) {
	if filepath.IsAbs(helper) {
		return helper, nil
	} else if folder == "" {
		return "", fmt.Errorf("the guard was given no helper folder in which to find %q", helper)
	}
	return filepath.Abs(filepath.Join(folder, helper))
}
