//go:build services && linux

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/tinymodel"
)

func TestServiceReadmeGuardYourOwnModel(t *testing.T) {
	t.Parallel()
	script := strings.Replace(readmeScript(t, "Guard your own model"), "$HOME/models/model.gguf", save(t, "model.gguf", tinymodel.GGUF()), 1)
	script = strings.Replace(script, "$PWD/deploy/servers/llama-cpp", llamaLauncher(t), 1)
	// The programs under test are on PATH, and must not give way to an old build.
	script = strings.Replace(script, `export PATH="$PWD/bin:$PATH"`, "", 1)
	runScript(t, testkit.Must(filepath.Abs(root)), withFreePorts(t, script)).exits(0).prints("VERIFIED (SIMULATED)", "measured", "blocked the prompt")
}
