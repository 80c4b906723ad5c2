package report

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

func TestMonths(t *testing.T) {
	s := eventful(t)
	january, february, march := s.january().Report, s.document(month(2), month(3)).Report, s.document(month(3), month(4)).Report
	equal(t, "January", january.Headline(), "At most 8 requests unaccounted: 8 arose in this period, 0 carried over")
	equal(t, "February", february.Headline(), "At most 8 requests unaccounted: 0 arose in this period, 8 carried over")
	mentions(t, march.Headline(), "has not reached the end of this period")
	equal(t, "budgets", []bool{january.OverBudget, february.OverBudget}, []bool{true, false})
	equal(t, "span", january.Span(), "January 2026 (UTC)")

	whole := s.document(time.Time{}, time.Time{}).Report
	equal(t, "records", january.Records+february.Records+march.Records, whole.Records)
	for _, r := range []*Report{january, february, march, whole} {
		var byInterval, byDeclaration [2]uint64
		for _, i := range r.Intervals {
			byInterval = [2]uint64{byInterval[0] + i.Records, byInterval[1] + i.Arose}
		}
		for _, d := range r.Declarations {
			byDeclaration = [2]uint64{byDeclaration[0] + d.Records, byDeclaration[1] + d.Arose}
		}
		equal(t, r.Span(), [][2]uint64{byInterval, byDeclaration}, [][2]uint64{{r.Records, r.Arose}, {r.Records, r.Arose}})
	}
	equal(t, "days", []any{january.Step, len(january.Intervals), january.Intervals[11].Arose}, []any{"day", 31, uint64(8)})

	equal(t, "declarations", []int{len(january.Declarations), len(february.Declarations)}, []int{3, 1})
	equal(t, "asserted", january.Declarations[0].Asserted, []string{"chat.example model", "harm"})
	equal(t, "a renewal", january.Declarations[1].Changes, nil)
	equal(t, "changes", january.Declarations[2].Changes, laxChanges)
	equal(t, "used until", january.Declarations[2].LastUsed, month(2))
	mentions(t, s.january().Weakened(), january.Declarations[2].ID.Short())
	equal(t, "weakened again", (&Document{Report: february}).Weakened(), "")
	equal(t, "in use since before", february.Declarations[0].HasPrevious(), false)
}

var laxChanges = []Change{
	{Weaker, `The safeguard "harm" had its threshold for "hate" relaxed from 0.5 to 0.9, so more passes.`},
	{Weaker, "The safeguard \"rules\" had a rule removed: `two`."},
	{Changed, `The safeguard "harm" had its classifier swapped: "big" became "small".`},
}

func TestHonestMonthIsCompleteAndConfirmed(t *testing.T) {
	s := newSite(t, "chat.example")
	s.deploy(strictConfig)
	s.days(35)
	d := s.january()
	equal(t, "report", []any{d.Report.Verdict, d.Report.Headline(), len(d.Report.Findings)}, []any{audit.Complete, "No request is unaccounted", 0})
	s.days(3)
	result := s.check(d, Checker{Policy: s.policy})
	equal(t, "check", []any{result.Confirmed, result.OwnPolicy, result.Now.Verdict}, []any{true, true, audit.Complete})
	for _, k := range Kinds {
		mentions(t, string(signed(t, d, k)), "SIMULATED")
	}
}

func TestReportDependsOnNothingButItsInputs(t *testing.T) {
	s := eventful(t)
	want := testkit.Must(s.january().Report.Digest())
	size, agreeing := s.Head().Size, testkit.Must(s.policy.Open(s.Checkpoint()))
	s.days(2)
	s.policy.URL = "https://name:password@log.example"
	options := monitor.AuditOptions{StateDir: t.TempDir(), Elsewhere: []*policy.Checkpoint{agreeing}}
	var r *Report
	for _, options.Size = range []uint64{7, 50, size} {
		if err := monitor.Inspect(t.Context(), s.policy, s.Files(), options, func(reading monitor.Reading) (err error) {
			r, err = Make(t.Context(), reading.Auditor, reading.View, Request{"chat.example", month(1).In(time.FixedZone("", 3600)), month(2)})
			return err
		}); err != nil {
			t.Fatal(err)
		}
	}
	equal(t, "digest", testkit.Must(r.Digest()), want)
}

func TestDamagedLogGivesNoReport(t *testing.T) {
	s := eventful(t)
	files := s.Files()
	for path := range files {
		if strings.Contains(path, "entries") {
			files[path][9]++
		}
	}
	if _, err := (Checker{Log: files}).Check(t.Context(), testkit.Must(parse(signed(t, s.january(), jsonKind)))); !errors.Is(err, ErrUnread) {
		t.Errorf("got %v", err)
	}
}

func TestUnusedDeclarationsHideNoUsedOne(t *testing.T) {
	for _, more := range []int{0, 1} {
		s := newSite(t, "chat.example")
		s.deploy(strictConfig)
		for serial := range uint64(maxUnused + more) {
			d := s.provider.Declaration(s.Log)
			d.Serial = 1000 + serial
			s.Add(d, s.provider.Key)
		}
		s.deploy(laxConfig)
		s.days(3)
		r := s.january().Report
		equal(t, "listed and left out", []int{len(r.Declarations), r.MoreUnused}, []int{102, more})
		equal(t, "changes", r.Declarations[len(r.Declarations)-1].Changes, laxChanges)
	}
}

// TestEveryFieldOfAPolicyIsEmbedded fails when the policy gains a field that is not set here.
func TestEveryFieldOfAPolicyIsEmbedded(t *testing.T) {
	s := newSite(t, "chat.example")
	p, keys := s.policy, []policy.Ranged[entry.PublicKey]{{Value: testkit.Auditor.Public, From: 1, Until: 9}}
	p.Rulers, p.Auditors, p.PlanVerifiers, p.TestRoots, p.PatchingGrace = keys, keys, keys, []entry.Hash{{1}}, time.Hour
	p.Platforms, p.Chips = []policy.Ranged[string]{{Value: "tdx"}}, map[string][]policy.Ranged[string]{"tdx": {{Value: "ab", From: 2}}}
	p.Floors = []policy.Ranged[policy.Floor]{{Value: policy.Floor{Platform: "tdx", Family: "f", Versions: map[string]uint8{"snp": 3},
		Statuses: []string{"UpToDate"}, MinEvaluation: 4, Since: month(2)}}}
	service := p.Services[0]
	service.Declarations, service.StandaloneMeasurements, service.LossBudget = []policy.Ranged[entry.Hash]{{Value: entry.Hash{2}}}, service.Measurements, 1<<60+1
	service.Requirements = []policy.Ranged[policy.Requirement]{{Value: policy.Requirement{MeasuredModels: true, LimitUnchecked: true,
		Unchecked: []string{"images"}, Evaluations: []policy.WantedEvaluation{{Name: "n", Result: "r"}}, Monitoring: policy.MonitoringRequired}}}
	for _, value := range []any{*p, *service, p.Floors[0].Value, service.Requirements[0].Value} {
		for field, v := range reflect.ValueOf(value).Fields() {
			if v.IsZero() && !slices.Contains([]string{"URL", "Mirror", "Ingest", "IngestTLS"}, field.Name) {
				t.Errorf("%T.%s is not set", value, field.Name)
			}
		}
	}
	s.deploy(strictConfig)
	back := testkit.Must(testkit.Must(parse(signed(t, s.january(), csvKind))).Report.Policy.policy())
	equal(t, "digest", back.Digest(), p.Digest())
	back.Logs, p.Logs = nil, nil
	equal(t, "policy", back, p)
}

func TestHiddenConfigurations(t *testing.T) {
	s := newSite(t, "chat.example")
	s.salt = entry.Hash{7}
	first := s.deploy(strictConfig)
	s.days(3)
	second := s.deploy(laxConfig)
	s.days(32)

	blind, d := s.document(month(1), month(2), second), s.document(month(1), month(2), first, second)
	mentions(t, blind.Report.Declarations[1].Changes, "Both configurations are hidden")
	equal(t, "weakened", []bool{blind.Weakened() != "", d.Weakened() != ""}, []bool{false, true})
	equal(t, "with one file", blind.Hidden, nil)
	equal(t, "with both", d.Hidden, []HiddenChanges{{second.Declaration, first.Declaration, laxChanges}})
	equal(t, "digest", testkit.Must(d.Report.Digest()), testkit.Must(blind.Report.Digest()))
	for _, k := range Kinds {
		file := string(signed(t, d, k))
		mentions(t, file, "relaxed from 0.5 to 0.9")
		if strings.Contains(file, s.salt.String()) {
			t.Errorf("the %s file has the salt", k.Name)
		}
	}

	equal(t, "confirmed", s.check(d, Checker{Policy: s.policy, Shared: []*Shared{first, second}}).Confirmed, true)
	mentions(t, s.check(d, Checker{Policy: s.policy}).Doubts, "were not checked")
	d.Hidden[0].Changes = d.Hidden[0].Changes[1:]
	mentions(t, s.check(d, Checker{Policy: s.policy, Shared: []*Shared{first, second}}).Failures, "do not give the changes")

	for name, edit := range map[string]func(*Shared){
		"configuration": func(f *Shared) { f.Configuration = first.Configuration },
		"salt":          func(f *Shared) { f.Salt[1]++ },
	} {
		forged := *second
		edit(&forged)
		if _, err := d.Report.Open(s.auditor(), []*Shared{first, &forged}); !errors.Is(err, ErrFalseConfiguration) {
			t.Errorf("another %s gave %v", name, err)
		}
	}
	_, err := d.Report.Open(s.auditor(), []*Shared{{Declaration: entry.Hash{1}}})
	mentions(t, err, "does not have")
	_, err = LoadShared(save(t, []byte(strictConfig)))
	mentions(t, err, "rollcall declare")
}

func TestObservationsStayApart(t *testing.T) {
	s := eventful(t)
	run := `{"service":"chat.example","sent":20,"claim":"At most half bypassed.","assumption":"Probes look ordinary.",
		"observations":[{"code":"bypass","count":2,"message":"No receipt.","evidence":"/home/someone/probes"}]}`
	d := s.january()
	want := testkit.Must(d.Report.Digest())
	d.Observations = testkit.Must(LoadProbes(save(t, []byte(run)), "chat.example"))
	for _, k := range Kinds {
		file := signed(t, d, k)
		mentions(t, string(file), "At most half bypassed. Probes look ordinary.")
		got := testkit.Must(parse(file))
		equal(t, k.Name, []any{got.Digest, got.Observations[1]}, []any{want, Observation{Code: "bypass", Count: 2, Message: "No receipt."}})
	}
	for service, text := range map[string]string{"other.example": run, "chat.example": `{"error":"unreachable"}`} {
		if _, err := LoadProbes(save(t, []byte(text)), service); err == nil {
			t.Errorf("%.20s was taken for probes of %s", text, service)
		}
	}
}

func TestSteps(t *testing.T) {
	for pause, want := range map[time.Duration]string{time.Hour: "minute 61", 30 * time.Hour: "hour 31", 400 * day: "month 14", 3000 * day: "year 9"} {
		s := newSite(t, "chat.example")
		s.Add(s.Nonce(), testkit.Verifier)
		s.Now = s.Now.Add(pause)
		s.Add(s.Nonce(), testkit.Verifier)
		r := s.document(time.Time{}, time.Time{}).Report
		equal(t, "step", fmt.Sprint(r.Step, " ", len(r.Intervals)), want)
	}
}
