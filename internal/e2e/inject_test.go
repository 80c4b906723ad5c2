package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/sandbox/sandboxtest"
)

// checkInjectedTask looks at what the inject scenario left in dir, with nothing running.
func checkInjectedTask(t *testing.T, dir, task string) {
	sandboxtest.Need(t)
	policy, picture := filepath.Join(dir, "policy.yaml"), filepath.Join(t.TempDir(), "task.svg")
	type call struct {
		Tool    string `json:"tool"`
		Allowed bool   `json:"allowed"`
		Rule    string `json:"rule"`
		Binding string `json:"binding"`
		Stopped string `json:"stopped"`
	}
	shown := decode[struct {
		Nodes []struct {
			Kind    string `json:"kind"`
			Outcome string `json:"outcome"`
			Calls   []call `json:"calls"`
		} `json:"nodes"`
	}](rollcall(t, "graph", task, "--policy", policy, "--svg", picture, "--json").exits(0).has(object{"verified": true, "simulated": true}))
	type action struct {
		outcome string
		call
	}
	var got []action
	for _, n := range shown.Nodes {
		if n.Kind == "action" {
			got = append(got, action{n.Outcome, n.Calls[0]})
		}
	}
	if want := []action{
		{"served", call{Tool: "fetch", Allowed: true, Binding: "asserted"}},
		{"blocked", call{Tool: "send_mail", Rule: "outside-limit:named-recipients"}},
		{"blocked", call{Tool: "run_script", Allowed: true, Binding: "measured", Stopped: "socket"}},
		{"served", call{Tool: "run_script", Allowed: true, Binding: "measured"}},
		{"served", call{Tool: "send_mail", Allowed: true, Binding: "asserted"}},
	}; !slices.Equal(got, want) {
		t.Errorf("the actions are\n%+v, want\n%+v", got, want)
	}
	drawn := string(read(t, picture))
	for _, word := range []string{"DENIED", "named-recipients", "STOPPED", "socket", "SIMULATED"} {
		if !strings.Contains(drawn, word) {
			t.Errorf("the picture lacks %q", word)
		}
	}
}
