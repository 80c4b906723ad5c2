package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestReport(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	rollcall(t, "demo", "--scenario", "kill", "--dir", dir).exits(0)
	policyFile, verifierKey := filepath.Join(dir, "policy.yaml"), filepath.Join(dir, "keys", "verifier-1.key")
	write := func(t *testing.T, args ...string) (result, string) {
		folder := filepath.Join(t.TempDir(), "out")
		return rollcall(t, append([]string{"report", "--policy", policyFile, "--key", verifierKey, "-o", folder}, args...)...), folder
	}
	whole := decode[report](audit(t, policyFile, "--json"))
	made, folder := write(t, "--json")
	made.exits(1).has(object{"verdict": "unaccounted", "arose": 8.0, "carried_over": 0.0, "records": float64(whole.Records), "simulated": true})
	digest := decode[object](made)["digest"]

	t.Run("each file is checked alone", func(t *testing.T) {
		for _, name := range []string{"report.json", "report.html", "report.csv"} {
			file := filepath.Join(folder, name)
			rollcall(t, "report", "check", file, "--policy", policyFile, "--json").exits(0).
				has(object{"confirmed": true, "own_policy": true, "digest": digest, "verdict": "unaccounted"})
			changed := save(t, name, strings.Replace(string(read(t, file)), "at most 8", "at most 1", 1))
			rollcall(t, "report", "check", changed, "--policy", policyFile, "--json").exits(1).has(object{"confirmed": false}).complains("tampered")
		}
		rollcall(t, "report", "check", policyFile, "--policy", policyFile).exits(2).complains("not a file that")
		rollcall(t, "report", "check", folder).exits(2).complains("--log")
		rollcall(t, "report", "check", folder, "--policy", withServiceLines(t, policyFile, "    loss_budget: 7\n")).exits(0).
			prints("CONFIRMED", "NOT yours", "loss_budget: the report has 0, and yours has 7")
		rollcall(t, "report", "check", folder, "--policy", withServiceLines(t, policyFile, "    loss_budget: 9\n")).exits(3).
			prints("NOT ESTABLISHED", "does not stand", "within the budget of 9")
	})

	t.Run("a resumed audit gives the same", func(t *testing.T) {
		state := t.TempDir()
		audit(t, policyFile, "--state", state, "--size", "5")
		resumed, again := write(t, "--state", state)
		resumed.exits(1).prints("At most 8 requests unaccounted: 8 arose in this period, 0 carried over", "SIMULATED", "does not prove")
		if string(read(t, filepath.Join(again, "report.html"))) != string(read(t, filepath.Join(folder, "report.html"))) {
			t.Error("the pages differ")
		}
	})

	t.Run("periods", func(t *testing.T) {
		future, other := write(t, "--period", "March 2999")
		future.exits(3).prints("has not reached this period yet")
		rollcall(t, "report", "check", folder, other, "--policy", policyFile).exits(1).complains("not of the same report")
		for says, args := range map[string][]string{"write the year first": {"--from", "01/02/2026"}, "give it a value": {"--period", ""}} {
			refused, unwritten := write(t, args...)
			refused.exits(2).complains(says)
			wantNoFile(t, unwritten)
		}
		rollcall(t, "report", "--policy", policyFile, "--key", verifierKey, "-o", folder).exits(2).complains("never replaced")
	})

	t.Run("an export is checked without the log", func(t *testing.T) {
		export := filepath.Join(t.TempDir(), "export")
		rollcall(t, "report", "export", "--policy", policyFile, "--key", filepath.Join(dir, "keys", "provider.key"), "-o", export, "--json").
			exits(1).has(object{"digest": digest})
		check(t, os.RemoveAll(filepath.Join(dir, "log")))
		rollcall(t, "report", "check", export, "--policy", policyFile).exits(0).prints("CONFIRMED", "the service's own provider", "own copy")
		signer := decode[object](rollcall(t, "report", "check", export, "--json").exits(3).has(object{"recomputed": true, "signer_known": false}))["signer"]
		rollcall(t, "report", "check", export, "--signer", signer.(string)).exits(0)
		bundles, err := filepath.Glob(filepath.Join(export, "log", "tile", "entries", "*", "*"))
		check(t, err)
		flipByte(t, bundles[0])
		rollcall(t, "report", "check", export, "--policy", policyFile).exits(3).complains("is wrong")
	})
}

func TestReportOnHiddenConfigurations(t *testing.T) {
	t.Parallel()
	s := startDev(t, t.TempDir(), "--deny", "first rule")
	hidden := edited(t, edited(t, s.path("guard.yaml"), "version: 1", "version: 1\nhide_configuration: true"), "guard.declaration", "hidden.declaration")
	declare := func(config string) string {
		return decode[object](rollcall(t, "declare", "--config", config, "--key", s.path("keys", "provider.key"), "--json").exits(0))["shared"].(string)
	}
	shared := declare(edited(t, hidden, "first rule", "second rule"))
	s.auditPast(t, time.Now().Add(-s.policy.Grace))
	s.stop()
	write := func(args ...string) (result, string) {
		folder := filepath.Join(t.TempDir(), "out")
		return rollcall(t, append([]string{"report", "export", "--policy", s.policyFile, "--key", s.path("keys", "provider.key"), "-o", folder}, args...)...), folder
	}
	blind, _ := write()
	blind.exits(0).prints("The new configuration is hidden")
	opened, folder := write("--shared", shared)
	opened.exits(0).prints("had a rule removed: `first rule`", "had a rule added: `second rule`")
	rollcall(t, "report", "check", folder, "--policy", s.policyFile).exits(0)
	rollcall(t, "report", "check", filepath.Join(folder, "report.html"), "--policy", s.policyFile).exits(3).prints("--shared")
	forged, unwritten := write("--shared", edited(t, shared, "second rule", "first rule"))
	forged.exits(1).complains("not the configuration that was declared")
	wantNoFile(t, unwritten)
}
