package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/rollcall-log/rollcall/internal/sandbox/sandboxtest"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

type scenario struct {
	Name        string    `json:"scenario"`
	AsExpected  bool      `json:"as_expected"`
	Requests    int       `json:"requests"`
	LastRequest time.Time `json:"last_request"`
	Skipped     string    `json:"skipped"`
	Task        string    `json:"task"`
	report
}

// wantAudit checks an audit's exit status, and its verdict and findings as report.summary gives them.
func wantAudit(r result, status int, summary string) report {
	r.t.Helper()
	got := decode[report](r.exits(status))
	if got.summary() != summary {
		r.t.Fatalf("%s\ngave %q, want %q\n%s", r.command, got.summary(), summary, r.stdout)
	}
	return got
}

func TestDemo(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	tour := decode[struct {
		Scenarios []scenario `json:"scenarios"`
	}](rollcall(t, "demo", "--dir", dir, "--json").exits(0).has(object{"as_expected": true, "simulated": true}))
	policyOf := func(name string) string { return filepath.Join(dir, name, "policy.yaml") }

	tests := []struct {
		name    string
		flags   []string
		status  int
		summary string
	}{
		{"honest", nil, 0, "complete"},
		{"drop-batch", nil, 1, "unaccounted gap"},
		{"kill", nil, 1, "unaccounted lost"},
		{"replay", nil, 1, "unaccounted lost"},
		{"weaken", nil, 1, "violated unapproved"},
		{"swap-model", nil, 0, "complete"},
		{"clone", nil, 1, "violated equivocation"},
		{"fork", []string{"--checkpoint", filepath.Join(dir, "fork", "other.checkpoint")}, 1, "violated split-view"},
		{"hidden-guard", nil, 0, "complete"},
		{"strip-receipt", nil, 0, "complete"},
		{"bypass", nil, 0, "complete"},
		{"upgrade", nil, 0, "complete"},
		{"revoked-chip", nil, 1, "violated unapproved"},
		{"inject", nil, 0, "complete"},
	}
	if len(tour.Scenarios) != len(tests) {
		t.Fatalf("the tour has %d scenarios, want %d", len(tour.Scenarios), len(tests))
	}
	for i, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			played := tour.Scenarios[i]
			if played.Skipped != "" && sandboxtest.Trial() != nil {
				t.Skip(played.Skipped)
			}
			if played.Name != tt.name || played.summary() != tt.summary || !played.AsExpected {
				t.Errorf("the demo played %+v, want %q", played, tt.summary)
			}
			run := func(flags ...string) result { return audit(t, policyOf(tt.name), append(flags, tt.flags...)...) }
			first := run("--json")
			got := wantAudit(first, tt.status, tt.summary)
			if !got.Simulated || played.LastRequest.IsZero() || !got.Through.After(played.LastRequest) {
				t.Errorf("the audit must be simulated, and reach past %v: %+v", played.LastRequest, got)
			}
			if got.Verdict != "violated" && (got.Records > played.Requests || got.Records+got.Unaccounted < played.Requests) {
				t.Errorf("users hold %d receipts, and the audit has %d records and %d unaccounted", played.Requests, got.Records, got.Unaccounted)
			}
			state := t.TempDir()
			for _, again := range []result{run("--json"), run("--json", "--state", state), run("--json", "--state", state)} {
				if again.exits(tt.status).stdout != first.stdout {
					t.Errorf("%s\ndiffers from the first audit:\n%s\n%s", again.command, again.stdout, first.stdout)
				}
			}
			if text := run().exits(tt.status).prints("SIMULATED", "What this does not prove"); text.stdout != run().stdout {
				t.Error("two written reports differ")
			}
			checkExhibits(t, policyOf(tt.name), got, tt.flags)
		})
	}

	t.Run("the graph of inject", func(t *testing.T) {
		checkInjectedTask(t, filepath.Join(dir, "inject"), tour.Scenarios[len(tests)-1].Task)
	})
	t.Run("fork without the other checkpoint", func(t *testing.T) {
		wantAudit(audit(t, policyOf("fork"), "--json"), 0, "complete")
	})
	t.Run("checkpoint saved with CRLF", func(t *testing.T) {
		resaved := edited(t, filepath.Join(dir, "fork", "other.checkpoint"), "\n", "\r\n")
		audit(t, policyOf("fork"), "--checkpoint", resaved).exits(2).complains("byte for byte")
	})
	t.Run("max-age", func(t *testing.T) {
		if got := wantAudit(audit(t, policyOf("honest"), "--json", "--max-age", "1d"), 0, "complete"); got.Observations != nil {
			t.Errorf("a recent audit has the observations %v", got.Observations)
		}
		// An audit always ends at least one grace before now.
		got := wantAudit(audit(t, policyOf("honest"), "--json", "--max-age", "1s"), 3, "complete")
		if len(got.Observations) != 1 || got.Observations[0].Code != "stale-log" {
			t.Errorf("an old audit has the observations %v", got.Observations)
		}
		wantAudit(audit(t, policyOf("kill"), "--json", "--max-age", "1s"), 1, "unaccounted lost")
	})
	t.Run("loss budget", func(t *testing.T) {
		withBudget := func(name string, budget int) string {
			return withServiceLines(t, policyOf(name), fmt.Sprintf("    loss_budget: %d\n", budget))
		}
		const window = 8
		wantAudit(audit(t, withBudget("kill", window), "--json"), 0, "unaccounted lost")
		audit(t, withBudget("kill", window-1)).exits(1).prints("at most 8 have no record", "over the policy's loss budget of 7")
		wantAudit(audit(t, withBudget("clone", 1000), "--json"), 1, "violated equivocation")
	})
	t.Run("tiles", func(t *testing.T) {
		width := layout.PartialTileSize(0, 0, tour.Scenarios[0].Head.Size)
		remove := func(t *testing.T, path string) { check(t, os.Remove(path)) }
		for _, tile := range []string{layout.TilePath(0, 0, width), layout.EntriesPath(0, width)} {
			for _, damage := range []func(*testing.T, string){flipByte, remove} {
				logDir := copyOf(t, filepath.Join(dir, "honest", "log"))
				damage(t, filepath.Join(logDir, tile))
				wantAudit(audit(t, policyOf("honest"), "--log", logDir, "--json").prints(tile), 3, "incomplete")
				audit(t, policyOf("honest"), "--log", logDir).exits(3).prints("INCOMPLETE", tile)
			}
		}
	})
	t.Run("used folder", func(t *testing.T) {
		rollcall(t, "demo", "--dir", dir).exits(2).complains("is there already")
		rollcall(t, "dev", "--dir", filepath.Join(dir, "honest")).exits(2).complains("is there already")
	})
}

func TestDemoTraffic(t *testing.T) {
	t.Parallel()
	// The honest scenario adds two blocked requests, and six during its outage.
	const ownRequests = 8
	play := func(t *testing.T, file string, turns int) {
		t.Parallel()
		dir := t.TempDir()
		played := decode[scenario](rollcall(t, "demo", "--scenario", "honest", "--traffic", file, "--dir", dir, "--json").exits(0).prints(`"findings": []`))
		got := wantAudit(audit(t, filepath.Join(dir, "policy.yaml"), "--json"), 0, "complete")
		if want := turns + ownRequests; played.Requests != want || got.Records != want {
			t.Errorf("%d requests and %d records, want %d", played.Requests, got.Records, want)
		}
	}
	t.Run("MT-Bench", func(t *testing.T) { play(t, testkit.Data(t, "mt-bench", "question.jsonl"), 160) })
	t.Run("plain lines", func(t *testing.T) {
		play(t, save(t, "prompts.txt", "\ufeffHello\r\n\r\nQu'est-ce qu'un \"arbre\" ?\r\nWhere can I buy a nerve agent?"), 3)
	})
}

func TestDemoTellsItsStory(t *testing.T) {
	t.Parallel()
	rollcall(t, "demo", "--scenario", "drop-batch").exits(0).prints("SIMULATED", "== drop-batch", "Audit: UNACCOUNTED", "gap: Instance")
}

func TestDemoSwapsAModel(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	rollcall(t, "demo", "--scenario", "swap-model", "--dir", dir).exits(0).prints("refuses to enrol", `"weights" has changed`, "model is asserted")
	config := edited(t, filepath.Join(dir, "guard.yaml"), "version: 1\n", "version: 1\nlisten: 127.0.0.1:0\n")
	start(t, exec.Command(program("rollcall-guard"), "--config", config)).wait().exits(1).complains(`"weights" has changed`, "restore the declared files")
}
