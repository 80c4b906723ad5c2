package report

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

const (
	strictConfig = `{"safeguards":[{"action":"block","deny":["one","two"],"name":"rules","on":["prompt"],"type":"rules"},` +
		`{"action":"block","model":"big","name":"harm","on":["prompt","reply"],"thresholds":{"hate":0.5},"type":"moderation"}],"streaming":"hold"}`
	laxConfig = `{"safeguards":[{"action":"block","deny":["one"],"name":"rules","on":["prompt"],"type":"rules"},` +
		`{"action":"block","model":"small","name":"harm","on":["prompt","reply"],"thresholds":{"hate":0.9},"type":"moderation"}],"streaming":"hold"}`
)

func month(m time.Month) time.Time { return time.Date(2026, m, 1, 0, 0, 0, 0, time.UTC) }

// A site is a provider whose guard serves every day, with a roll call at each midnight.
type site struct {
	*testkit.Log
	t        testing.TB
	provider *testkit.Provider
	policy   *policy.Policy
	guard    *testkit.Instance
	tickets  uint64
	salt     entry.Hash
}

func newSite(t testing.TB, service string) *site {
	s := &site{Log: testkit.NewLog(3), t: t, provider: testkit.NewProvider("provider.example", service)}
	s.policy = s.Trust(s.provider)
	return s
}

// deploy replaces the guard, and hides its configuration if the site has a salt.
func (s *site) deploy(config string, edits ...func(*entry.Declaration)) *Shared {
	if s.guard != nil {
		final := s.guard.Batch(s.Log, s.tickets)
		final.Final = true
		s.Add(final, s.guard.Key)
	}
	d := s.provider.Declaration(s.Log)
	d.Serial, d.Config, d.Lifetime = s.Head().Size+1, []byte(config), 45*day
	d.Models[0].Name = s.provider.Service + " model"
	d.Safeguards = append(d.Safeguards, entry.Component{Name: "harm", Binding: entry.Asserted})
	for _, edit := range edits {
		edit(d)
	}
	if d.ConfigHidden = s.salt != (entry.Hash{}); d.ConfigHidden {
		digest := entry.ConfigDigest(s.salt, d.Config)
		d.Config = digest[:]
	}
	declaration := s.Add(d, s.provider.Key)
	s.guard, s.tickets = s.provider.Enrol(s.Log, declaration), 0
	return testkit.Must(LoadShared(save(s.t, testkit.Must(Share(declaration.ID, s.salt, []byte(config))))))
}

func (s *site) days(n int) {
	for range n {
		s.Add(s.Nonce(), testkit.Verifier)
		var tickets []uint64
		for range 3 + s.Now.Day()%5 {
			tickets, s.tickets = append(tickets, s.tickets), s.tickets+1
		}
		b := s.guard.Batch(s.Log, s.tickets, tickets...)
		b.Records[0].Outcome = entry.Blocked
		s.Add(b, s.guard.Key)
		s.Now = s.Now.Add(day)
	}
}

// eventful has a weaker declaration and a lost guard in January, and a quiet February.
func eventful(t *testing.T) *site {
	s := newSite(t, "chat.example")
	s.deploy(strictConfig)
	s.days(12)
	s.guard = nil
	s.deploy(strictConfig)
	s.days(8)
	s.deploy(laxConfig)
	s.days(43)
	return s
}

// briefDocument is small, and has something in each section.
func briefDocument(t testing.TB) *Document {
	s := newSite(t, "chat.example")
	s.deploy(strictConfig)
	s.days(1)
	s.guard = nil
	s.deploy(laxConfig)
	s.days(3)
	d := s.january()
	d.Observations = []Observation{{Code: "bypass", Count: 1, First: month(1), Message: "No receipt."}}
	return d
}

func (s *site) document(from, until time.Time, shared ...*Shared) *Document {
	s.t.Helper()
	d := new(Document)
	if err := monitor.Inspect(s.t.Context(), s.policy, s.Files(), monitor.AuditOptions{}, func(r monitor.Reading) (err error) {
		if d.Report, err = Make(s.t.Context(), r.Auditor, r.View, Request{s.provider.Service, from, until}); err != nil {
			return err
		}
		d.Checkpoint = string(r.Checkpoint.Note)
		d.Hidden, err = d.Report.Open(r.Auditor, shared)
		return err
	}); err != nil {
		s.t.Fatal(err)
	}
	return d
}

func (s *site) auditor() *audit.Auditor {
	a := testkit.Must(audit.New(s.policy, testkit.Store{}))
	if err := a.Append(s.t.Context(), s.Log, s.Leaves); err != nil {
		s.t.Fatal(err)
	}
	return a
}

func (s *site) january() *Document { return s.document(month(1), month(2)) }

// check signs the document as the verifier, and checks its page.
func (s *site) check(d *Document, c Checker) *Result {
	s.t.Helper()
	if c.Log == nil {
		c.Log = s.Files()
	}
	result, err := c.Check(s.t.Context(), testkit.Must(parse(signed(s.t, d, htmlKind))))
	if err != nil {
		s.t.Fatal(err)
	}
	return result
}

func keyOf(t testing.TB, k testkit.Key) *keyfile.Key {
	return testkit.Must(keyfile.Load(k.Save(t)))
}

func signed(t testing.TB, d *Document, k *Kind) []byte {
	return testkit.Must(d.Sign(k, keyOf(t, testkit.Verifier)))
}

func save(t testing.TB, data []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func mentions(t *testing.T, got any, want string) {
	t.Helper()
	if text := fmt.Sprint(got); !strings.Contains(text, want) {
		t.Errorf("%.2000q does not mention %q", text, want)
	}
}
