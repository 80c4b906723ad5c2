package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

type exhibits struct {
	Exhibits []struct {
		File     string     `json:"file"`
		Code     string     `json:"finding"`
		Instance entry.Hash `json:"instance"`
		Verdict  string     `json:"verdict"`
	} `json:"exhibits"`
}

func exportExhibits(t *testing.T, policyFile, dir string, flags ...string) result {
	t.Helper()
	return rollcall(t, append([]string{"exhibit", "export", "--json", "--policy", policyFile, "-o", dir}, flags...)...)
}

// checkExhibits exports the findings of a demo scenario, and checks each far from the log.
func checkExhibits(t *testing.T, policyFile string, audited report, flags []string) {
	dir := filepath.Join(t.TempDir(), "exhibits")
	got := decode[exhibits](exportExhibits(t, policyFile, dir, flags...).exits(0)).Exhibits
	if audited.Verdict != "violated" {
		wantNoFile(t, dir)
		return
	}
	if len(got) != 1 || got[0].Code != audited.Findings[0].Code || got[0].Instance != audited.Findings[0].Instance {
		t.Fatalf("%+v was exported as %+v", audited.Findings, got)
	}
	file, scenario := got[0].File, filepath.Dir(policyFile)
	t.Logf("%s has %d bytes", filepath.Base(file), len(read(t, file)))
	court := save(t, "policy.yaml", read(t, policyFile))
	check(t, os.WriteFile(filepath.Join(filepath.Dir(court), "log.policy"), read(t, filepath.Join(scenario, "log.policy")), 0o600))
	judge := func(file string, flags ...string) result {
		return rollcall(t, append([]string{"exhibit", "check", file, "--policy", court}, flags...)...)
	}
	if filepath.Base(scenario) == "weaken" {
		judge(file).exits(3).prints("NOT SETTLED", "Whether a ruling outside the file approves", "SIMULATED")
		judge(file, "--settle", "--json").exits(3).has(object{"verdict": "unsettled"}).complains("could not settle")
		judge(file, "--log", filepath.Join(scenario, "..", "upgrade", "log")).exits(3).complains("could not settle")
		judge(file, "--log", filepath.Join(scenario, "log")).exits(0).prints("PROVED", "bears this out")
	} else {
		judge(file).exits(0).prints("PROVED: "+got[0].Code, "fingerprint", "What this check cannot know")
		judge(edited(t, file, "\n", "\r\n"), "--json").exits(0).has(object{"verdict": "proved"})
	}
	rollcall(t, "exhibit", "check", file, "--policy", filepath.Join(scenario, "..", "honest", "policy.yaml")).exits(1).prints("NOT PROVED")
	judge(save(t, "cut", read(t, file)[:200])).exits(2).complains("cut short")
	judge(edited(t, file, "exhibit/1", "exhibit/2")).exits(3).complains("newer release")

	exportExhibits(t, policyFile, dir, flags...).exits(0)
	check(t, os.WriteFile(file, []byte("my notes"), 0o600))
	exportExhibits(t, policyFile, dir, flags...).exits(0).prints("-2.exhibit.json")
	if files := testkit.Must(filepath.Glob(filepath.Join(dir, "*.exhibit.json"))); len(files) != 2 || string(read(t, file)) != "my notes" {
		t.Errorf("three exports left %v", files)
	}
}

// publishLog writes a log and a policy for it to a folder, and returns the policy.
func publishLog(t *testing.T, l *testkit.Log, provider *testkit.Provider) string {
	dir := t.TempDir()
	files := l.Files()
	files["log.policy"] = l.Policy.Marshal()
	files["policy.yaml"] = fmt.Appendf(nil, "version: 1\nlog: {url: ., policy: log.policy}\nallow_simulated: true\nservices:\n"+
		"  - {name: %q, providers: %s, declarations: any, measurements: [{release: a, platform: simulated, digest: %v}]}\n",
		provider.Service, provider.Key.VerifierKey, testkit.TEE.Measurement)
	for name, data := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		check(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	return filepath.Join(dir, "policy.yaml")
}

func TestExhibitsOfWhatAUserHolds(t *testing.T) {
	t.Parallel()
	l, provider := testkit.NewLog(3), testkit.NewProvider("provider.example", "chat\u202e.example")
	inst := provider.Enrol(l, l.Add(provider.Declaration(l), provider.Key))
	parts := []entry.Part{entry.NewPart(entry.PartResponse, entry.ResponseMeta{Status: 200}.Marshal(), nil)}
	receipt := func(ticket uint64, head entry.Head) *entry.Receipt {
		record := entry.Record{Ticket: ticket, Kind: entry.Inference, Outcome: entry.Served}
		return testkit.Must(entry.SignReceipt(inst.Key.Private, inst.Enrolment.ID, record, head, parts))
	}
	elsewhere := entry.Head{Size: 2, Root: entry.Hash{1}}
	contradicted, honest, forked := receipt(0, l.Head()), receipt(1, l.Head()), receipt(2, elsewhere)
	batch := inst.Batch(l, 3, 0)
	batch.Records = append(batch.Records, honest.Record, forked.Record)
	l.Add(batch, inst.Key)
	policyFile, dir := publishLog(t, l, provider), t.TempDir()

	proofOf := func(r *entry.Receipt, says string) string {
		proof := filepath.Join(t.TempDir(), "proof.json")
		rollcall(t, "proof", "--policy", policyFile, "--receipt", save(t, "receipt", r.Base64()), "-o", proof).exits(1).complains(says)
		return proof
	}
	proves := func(code string, flags ...string) {
		t.Helper()
		got := decode[exhibits](exportExhibits(t, policyFile, dir, flags...).exits(0)).Exhibits
		if len(got) != 1 {
			t.Fatalf("%q gave %+v", flags, got)
		}
		if said := rollcall(t, "exhibit", "check", got[0].File, "--policy", policyFile).exits(0).prints("PROVED: " + code); strings.Contains(said.stdout, "\u202e") {
			t.Errorf("the service's name reached the terminal: %q", said.stdout)
		}
	}
	proof := proofOf(contradicted, "equivocation")
	proves("equivocation", "--receipt", proof, "--log", t.TempDir())
	proves("equivocation", "--receipt", save(t, "headers", "Rollcall-Receipt: "+contradicted.Base64()+"\r\n"))
	proves("split-view", "--receipt", proofOf(forked, "split-view"))
	fork := fmt.Sprintf("the log's checkpoint of size 3 does not extend its earlier one; keep both as evidence: %q and %q\n", l.Key.SignCheckpoint(elsewhere), l.Checkpoint())
	proves("split-view", "--checkpoint", save(t, "split-view.txt", fork), "--checkpoint", proof)

	exportExhibits(t, policyFile, dir, "--receipt", save(t, "receipt", honest.Base64())).exits(1).prints("nothing to export")
	exportExhibits(t, policyFile, dir, "--checkpoint", save(t, "ahead", l.Key.SignCheckpoint(entry.Head{Size: 9}))).exits(3).prints("ahead of the log")
	rollcall(t, "exhibit", "check", proof, "--policy", policyFile).exits(2).complains("exhibit export --receipt")
	if files := testkit.Must(os.ReadDir(dir)); len(files) != 3 || bytes.Contains(read(t, filepath.Join(dir, files[0].Name())), []byte(contradicted.Base64())) {
		t.Errorf("the folder has %v, want three exhibits without openings", files)
	}
}
