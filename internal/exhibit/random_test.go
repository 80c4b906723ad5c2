package exhibit_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/exhibit"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

// randomWorld has sound guards under a policy with ranges and rulings, in a log that delays and repeats entries.
func randomWorld(t *testing.T, random *rand.Rand) (w *world, instances []*testkit.Instance) {
	const steps = 20
	w = newWorld(t)
	w.trustRuler()
	if random.IntN(2) == 0 {
		m := &w.service().Measurements[0]
		m.From = random.Uint64N(steps / 2)
		m.Until = m.From + 1 + random.Uint64N(steps)
	}
	if w.service().AnyDeclaration = random.IntN(3) > 0; random.IntN(4) == 0 {
		w.policy.Rulers = nil
		w.service().Declarations = []policy.Ranged[entry.Hash]{{Value: w.declaration.ID, Until: random.Uint64N(steps)}}
	}
	var signed [][]byte
	sign := func(e *entry.Entry) *entry.Entry {
		if signed = append(signed, e.Leaf); random.IntN(4) > 0 {
			w.Append(e.Leaf)
		}
		return e
	}
	for step := range uint64(steps) {
		switch choice := random.IntN(12); {
		case choice == 0 || instances == nil:
			key, body := w.provider.Enrolment(w.Log, w.declaration)
			instances = append(instances, &testkit.Instance{Key: key, Enrolment: sign(testkit.Sign(body, key, w.provider.EnrolmentKey))})
		case choice <= 3:
			inst := instances[random.IntN(len(instances))]
			sign(testkit.Sign(inst.Batch(w.Log, step+1, step), inst.Key))
		case choice <= 5:
			w.call(time.Duration(random.IntN(90)) * time.Minute)
		case choice == 6:
			w.revoke(instances[random.IntN(len(instances))], random.Uint64N(w.next()+1))
		case choice == 7:
			w.approve(ruler)
		case choice == 8:
			w.Append(w.Leaves[random.IntN(len(w.Leaves))])
		default:
			w.Append(signed[random.IntN(len(signed))])
		}
	}
	return w, instances
}

func TestAgreesWithTheAudit(t *testing.T) {
	counts := map[string]int{}
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 1))
		w, instances := randomWorld(t, random)
		report, findings := w.audit(), w.proofFindings()
		exporter := exhibit.NewExporter(w.policy, w.Files(), nil, report)
		for _, f := range findings {
			x, err := exporter.Export(t.Context(), f)
			if err != nil {
				t.Fatalf("seed %d: %s: %v", seed, f.Message, err)
			}
			counts["guilty, "+string(exhibit.Check(w.policy, x).Verdict)]++
		}
		all := w.everything()
		for _, inst := range instances {
			if slices.ContainsFunc(findings, func(f audit.Finding) bool { return f.Instance == inst.Enrolment.ID }) {
				continue
			}
			for range 30 {
				x := *all
				x.Code, x.Instance = audit.Unapproved, inst.Enrolment.ID
				x.Entries = slices.DeleteFunc(slices.Clone(all.Entries), func(exhibit.Leaf) bool { return random.IntN(4) == 0 })
				r := exhibit.Check(w.policy, &x)
				if counts["innocent, "+string(r.Verdict)]++; r.Verdict == exhibit.Proved {
					t.Fatalf("seed %d: %s", seed, r.Statement)
				}
			}
		}
	}
	if t.Log(counts); len(counts) != 4 {
		t.Error("the worlds were too alike")
	}
}
