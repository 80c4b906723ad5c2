//go:build services

package e2e

import (
	"os/exec"
	"path/filepath"
	"testing"
)

func TestServiceOfficialNodeSDKsPassThroughClientAndTwoGuards(t *testing.T) {
	t.Parallel()
	eachFleet(t, func(t *testing.T, f *fleet) {
		cmd := exec.Command("node", filepath.Join("testdata", "node", "sdks.mjs"))
		cmd.Env = append(cmd.Environ(), "OPENAI_BASE_URL="+f.url+"/v1", "ANTHROPIC_BASE_URL="+f.url, "OPENAI_API_KEY=dummy", "ANTHROPIC_API_KEY=dummy")
		start(t, cmd).wait().exits(0)
		f.accountsFor(3*2*3, 3*2*2)
	})
}
