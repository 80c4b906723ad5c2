package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

func TestReportSaysWhatModelsAndCountsRestOn(t *testing.T) {
	log, provider := testkit.NewLog(3), testkit.NewProvider("provider.example", "chat.example")
	p := log.Trust(provider)
	p.Auditors = []policy.Ranged[entry.PublicKey]{{Value: testkit.Auditor.Public}}
	log.Add(provider.Declaration(log), provider.Key)
	d := provider.Declaration(log)
	d.Serial++
	d.Models = []entry.Component{{Name: "own", Binding: entry.Measured, Digest: entry.Hash{1}}, {Name: "hosted", Binding: entry.Asserted, Digest: entry.Hash{2}}}
	stranger := testkit.NewKey("stranger")
	d.Evaluations = []entry.Evaluation{testkit.Auditor.Evaluation("safety", entry.Hash{1}), stranger.Evaluation("speed", entry.Hash{2})}
	d.Unchecked, d.Plan = []string{"audio", "images"}, provider.Plan()
	inst := provider.Enrol(log, log.Add(d, provider.Key))
	batch := inst.Batch(log, 3, 0, 1, 2)
	batch.Final, batch.Tally = true, &entry.Tally{Through: 2, Counted: 2, Yes: []uint64{1, 0}}
	log.Add(batch, inst.Key)
	for range 3 {
		log.Now = log.Now.Add(p.Grace + time.Second)
		log.Add(log.Nonce(), testkit.Verifier)
	}
	auditor := testkit.Must(audit.New(p, testkit.Store{}))
	if err := auditor.Append(t.Context(), log, log.Leaves); err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	printReport(&output{stdout: &text}, testkit.Must(auditor.Report(t.Context(), audit.View{Tree: log, Checkpoint: &policy.Checkpoint{Head: log.Head()}})), nil)
	t.Log(&text)

	short := func(k testkit.Key) string { return entry.Hash(k.Public).Short() }
	wantPhrases(t, text.String(), "Verdict: COMPLETE", "No approved guard has run under it", "It declares no kind of content as unchecked.",
		`covered records 3. Model "own" (digest 010000000000) is measured: the guard runs it inside the enclave. `+
			`Evaluation "safety" of 2026-03-01 says "passed". Signed by the auditor `+short(testkit.Auditor)+`, whom the policy lists. `+
			`Model "hosted" (digest 020000000000) is asserted: only the provider's word says that this is what runs. Evaluation "speed"`,
		short(stranger)+", whom the policy does NOT list. Nothing shows that the evaluated files are what answered.",
		`Unchecked: "audio", "images".`, "Monitored under plan "+d.Plan.Digest().Short(),
		"verifier "+short(testkit.Verifier)+", whom the policy does NOT list", "cover 2 of the 3 requests", `"cats": yes for 1 of 2`, `"dogs": yes for 0 of 2`)
}
