package report

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

func TestSignerWhoLiesIsFoundOut(t *testing.T) {
	s := eventful(t)
	for path, lie := range map[string]func(*Report){
		"report.verdict":                    func(r *Report) { r.Verdict = audit.Complete },
		"report.arose":                      func(r *Report) { r.Arose = 0 },
		"report.simulated":                  func(r *Report) { r.Simulated = false },
		"report.findings[0]":                func(r *Report) { r.Findings = nil },
		"report.declarations[2].changes[2]": func(r *Report) { r.Declarations[2].Changes = r.Declarations[2].Changes[:2] },
		"report.intervals[3].records":       func(r *Report) { r.Intervals[3].Records++ },
		"report.not_proved[0]":              func(r *Report) { r.NotProved = nil },
		"report.head.root":                  func(r *Report) { r.Head.Root[0]++ },
		"report.policy_digest":              func(r *Report) { r.Policy.AllowSimulated, r.Policy.PatchingGrace = true, "1s" },
		"report.elsewhere[0]":               func(r *Report) { r.Elsewhere = []string{"no checkpoint"} },
	} {
		d := s.january()
		lie(d.Report)
		result := s.check(d, Checker{Policy: s.policy})
		if result.Confirmed || result.Recomputed || len(result.Failures) == 0 || result.Differences[0].Path != path {
			t.Errorf("a lie in %s gave %+v", path, result)
		}
	}
	d := s.january()
	d.Report.Arose = 1
	equal(t, "difference", s.check(d, Checker{}).Differences, []Difference{{"report.arose", "1", "8"}})
	d = s.january()
	d.Checkpoint = "made up"
	mentions(t, s.check(d, Checker{}).Failures, "checkpoint")
}

func TestImpossibleReportIsRefused(t *testing.T) {
	s := eventful(t)
	for name, lie := range map[string]func(*Report){
		"no log":     func(r *Report) { r.Policy.Logs = nil },
		"bad log":    func(r *Report) { r.Policy.Logs[0].Value = "?" },
		"no service": func(r *Report) { r.Service = "other" },
		"twice":      func(r *Report) { r.Policy.Services = slices.Repeat(r.Policy.Services, 2) },
		"empty":      func(r *Report) { r.Head.Size = 0 },
		"backwards":  func(r *Report) { r.From = month(5) },
	} {
		d := s.january()
		lie(d.Report)
		if _, err := (Checker{Log: s.Files()}).Check(t.Context(), testkit.Must(parse(signed(t, d, htmlKind)))); !errors.Is(err, ErrTampered) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestSignerMustBeKnownToTheChecker(t *testing.T) {
	s := eventful(t)
	impostor := testkit.NewKey("impostor")
	check := func(key testkit.Key, c Checker) *Result {
		c.Log = s.Files()
		return testkit.Must(c.Check(t.Context(), testkit.Must(parse(testkit.Must(s.january().Sign(csvKind, keyOf(t, key)))))))
	}
	equal(t, "provider", check(s.provider.Key, Checker{Policy: s.policy}).Confirmed, true)
	equal(t, "named", check(impostor, Checker{Signer: impostor.Public}).Confirmed, true)
	mentions(t, check(impostor, Checker{Policy: s.policy}).Doubts, "--signer")
	mentions(t, check(testkit.Verifier, Checker{}).Doubts, "--signer")
	mentions(t, check(s.provider.Key, Checker{Policy: s.policy, Signer: testkit.Verifier.Public}).Failures, "not signed by the key that you named")
	s.policy.Services[0].Providers = append(s.policy.Services[0].Providers, policy.Ranged[entry.PublicKey]{Value: impostor.Public, Until: 5})
	mentions(t, check(impostor, Checker{Policy: s.policy}).Doubts, "--signer")
}

func TestLaxPolicyFlattersNobody(t *testing.T) {
	s := eventful(t)
	own := s.Trust(s.provider)
	s.policy.Services[0].LossBudget = 100
	d := s.january()
	result := s.check(d, Checker{Policy: own})
	equal(t, "result", []bool{result.Recomputed, result.OwnPolicy, result.Confirmed, result.Now.OverBudget}, []bool{true, false, false, true})
	equal(t, "differences", result.PolicyDifferences, []Difference{{"policy.services[0].loss_budget", "100", "0"}})
	mentions(t, result.Doubts, "Under your policy the period comes out worse")

	own.Services[0].LossBudget = 50
	equal(t, "a policy that differs harmlessly", s.check(d, Checker{Policy: own}).Confirmed, true)
	own.AllowSimulated = false
	mentions(t, s.check(d, Checker{Policy: own}).Doubts, "It is violated")
	own = testkit.NewLog(9).Trust(s.provider)
	mentions(t, s.check(d, Checker{Policy: own}).Doubts, "fails the policy")
	mentions(t, s.check(d, Checker{Policy: s.Trust(testkit.NewProvider("other", "other"))}).Doubts, "Your policy is not about")
}

func TestEarlyPrefixFlattersNobody(t *testing.T) {
	s := newSite(t, "chat.example")
	s.policy.Rulers = s.policy.Verifiers
	s.deploy(strictConfig)
	s.days(35)
	closed, unfinished, endless := s.january(), s.document(month(2), month(3)), s.document(month(2), time.Time{})
	guard := s.guard.Enrolment.ID
	s.guard = nil
	s.deploy(strictConfig)
	s.days(5)
	for _, d := range []*Document{closed, unfinished, endless} {
		equal(t, "after a loss that it does not speak of", s.check(d, Checker{Policy: s.policy}).Doubts, nil)
	}
	s.Add(&entry.Ruling{Revokes: true, Subject: entry.Subject{Kind: entry.SubjectInstance, ID: guard}}, testkit.Verifier)
	for _, d := range []*Document{closed, unfinished, endless} {
		mentions(t, s.check(d, Checker{Policy: s.policy}).Doubts, "has gained since")
	}
}

func TestHarshPolicyOrEarlyPrefixFramesNobody(t *testing.T) {
	s := newSite(t, "chat.example")
	s.deploy(strictConfig)
	s.days(35)
	own := s.Trust(s.provider)
	s.policy.Services[0].AnyDeclaration = false
	s.policy.Rulers = s.policy.Verifiers
	d := s.january()
	equal(t, "under the accuser's policy", []any{d.Report.Verdict, s.check(d, Checker{Policy: s.policy}).Confirmed}, []any{audit.Violated, true})
	mentions(t, s.check(d, Checker{Policy: own}).Doubts, "Under your policy what the report holds against the service does not stand")

	s.Add(&entry.Ruling{Service: "chat.example", Subject: entry.Subject{Kind: entry.SubjectDeclaration, ID: d.Report.Declarations[0].ID}}, testkit.Verifier)
	mentions(t, s.check(d, Checker{Policy: s.policy}).Doubts, "has gained since, what the report holds against the service does not stand")

	s = eventful(t)
	own = s.Trust(s.provider)
	own.Services[0].LossBudget = 50
	mentions(t, s.check(s.january(), Checker{Policy: own}).Doubts, "within the budget of 50")
}

func TestViolationBeyondTheClaimStands(t *testing.T) {
	s := newSite(t, "chat.example")
	s.deploy(strictConfig)
	s.days(10)
	s.policy.Services[0].Measurements[0].Until = s.Head().Size
	s.deploy(strictConfig)
	d := s.january()
	s.days(1)
	result := s.check(d, Checker{Policy: s.policy})
	equal(t, "check", []any{d.Report.Verdict, result.Now.Verdict, result.Confirmed}, []any{audit.Violated, audit.Violated, true})
}

func TestUnfinishedReportNeedsTheCheckersWitnessesAndVerifiers(t *testing.T) {
	s := newSite(t, "chat.example")
	s.deploy(strictConfig)
	s.days(10)
	d := s.january()
	equal(t, "verdict", d.Report.Verdict, audit.Incomplete)
	s.days(1)
	now := s.check(d, Checker{Policy: s.policy}).Now
	equal(t, "what is complete", []any{now.Verdict, now.Until}, []any{audit.Complete, d.Report.Through})
	mentions(t, s.check(d, Checker{Policy: testkit.NewLog(9).Trust(s.provider)}).Doubts, "nothing is established")
	own := s.Trust(s.provider)
	own.Verifiers[0].Until = 6
	mentions(t, s.check(d, Checker{Policy: own, Signer: testkit.Verifier.Public}).Doubts, "does not reach")
}

func TestForks(t *testing.T) {
	s, other := eventful(t), newSite(t, "chat.example")
	other.deploy(laxConfig)
	other.days(35)
	mentions(t, s.check(other.january(), Checker{Policy: s.policy}).Failures, "the log signed two histories")

	d := s.january()
	a := s.auditor()
	view := audit.View{Tree: s.Log, Checkpoint: &policy.Checkpoint{Head: s.Head()}, Elsewhere: []*policy.Checkpoint{testkit.Must(s.policy.Open(other.Checkpoint()))}}
	d.Report = testkit.Must(Make(t.Context(), a, view, d.Report.Request()))
	equal(t, "a fork seen elsewhere", []any{d.Report.Verdict, s.check(d, Checker{Policy: s.policy}).Confirmed}, []any{audit.Violated, true})

	s.days(1)
	result := s.check(d, Checker{Policy: s.policy})
	equal(t, "the fork, once the log has grown", []any{result.Now.Verdict, result.Confirmed}, []any{audit.Violated, true})

	if _, err := (Checker{Log: other.Files()}).Check(t.Context(), d); !errors.Is(err, monitor.ErrShortLog) {
		t.Errorf("a shorter log gave %v", err)
	}
}

func TestExportIsEnoughToCheck(t *testing.T) {
	s := eventful(t)
	for s.Head().Size < 600 {
		s.Add(&entry.Blob{Service: "other", Data: []byte{1}}, s.provider.Key)
	}
	path := filepath.Join(t.TempDir(), "new", "export")
	folder := testkit.Must(NewFolder(path))
	defer folder.Discard()
	checkpoint, damaged := testkit.Must(s.policy.Open(s.Checkpoint())), s.Files()
	damaged["tile/entries/001"][9]++
	mentions(t, folder.AddLog(t.Context(), damaged, checkpoint), "is wrong")
	if err := errors.Join(folder.AddLog(t.Context(), s.Files(), checkpoint), folder.AddReport(s.january(), keyOf(t, s.provider.Key))); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(path); err == nil {
		t.Error("the folder is there before it is whole")
	}
	if err := folder.Commit(); err != nil {
		t.Fatal(err)
	}
	checker := Checker{Log: testkit.Must(log.NewSource(filepath.Join(path, LogFolder))), Policy: s.policy}
	for _, k := range Kinds {
		equal(t, k.Name, testkit.Must(checker.Check(t.Context(), testkit.Must(Load(filepath.Join(path, k.FileName()))))).Confirmed, true)
	}
	_, err := NewFolder(path)
	mentions(t, err, "never replaced")
}
