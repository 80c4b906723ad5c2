package draft

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence/simulated"
	"github.com/rollcall-log/rollcall/internal/about"
	"github.com/rollcall-log/rollcall/internal/fingerprint"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/machines"
	"github.com/rollcall-log/rollcall/internal/testkit/nitrotest"
	"github.com/rollcall-log/rollcall/monitor"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

// A site is a log with an honest provider's declaration, and what the log says of itself.
type site struct {
	*testkit.Log
	t           testing.TB
	provider    *testkit.Provider
	declaration *entry.Entry
	about       []byte
}

func newSite(t testing.TB) *site {
	s := &site{Log: testkit.NewLog(4), t: t, provider: testkit.NewProvider("provider.example", "chat.example")}
	s.declaration, s.about = s.declare(s.provider), about.Marshal(s.Policy, ":8081")
	return s
}

func (s *site) declare(p *testkit.Provider, edits ...func(*entry.Declaration)) *entry.Entry {
	d := p.Declaration(s.Log)
	d.Serial = s.Head().Size
	for _, edit := range edits {
		edit(d)
	}
	return s.Add(d, p.Key)
}

func (s *site) read(options Options) (*Draft, error) {
	files := s.Files()
	if s.about != nil {
		files[about.Path] = s.about
	}
	return Read(s.t.Context(), "https://log.example/chat", files, options)
}

func (s *site) draft(options Options) *Draft {
	s.t.Helper()
	d, err := s.read(options)
	if err != nil {
		s.t.Fatal(err)
	}
	return d
}

func confirming(keys ...testkit.Key) (o Options) {
	for _, key := range keys {
		o.Confirmed = append(o.Confirmed, fingerprint.OfKey(key.Public[:]))
	}
	return o
}

// load saves a draft, less the lines' starts that match each pattern, and reads it.
func load(t testing.TB, d *Draft, dropped ...string) (*policy.Policy, error) {
	dir, text := t.TempDir(), d.YAML()
	for _, pattern := range dropped {
		text = regexp.MustCompile("(?m)^"+pattern).ReplaceAll(text, nil)
	}
	if err := errors.Join(os.WriteFile(filepath.Join(dir, PolicyFile), text, 0o600), os.WriteFile(filepath.Join(dir, LogPolicyFile), d.LogPolicy(), 0o600)); err != nil {
		t.Fatal(err)
	}
	return policy.Load(filepath.Join(dir, PolicyFile))
}

const draftLine, offers = "draft: true\n", `#\?`

func accept(t testing.TB, d *Draft) *policy.Policy {
	t.Helper()
	p, err := load(t, d, draftLine, offers)
	if err != nil {
		t.Fatalf("%v\n%s", err, d.YAML())
	}
	return p
}

func warns(t *testing.T, d *Draft, want ...string) {
	t.Helper()
	if len(d.Warnings) != len(want) || slices.ContainsFunc(want, func(w string) bool { return !strings.Contains(strings.Join(d.Warnings, "\n"), w) }) {
		t.Errorf("the warnings are %q, want %q", d.Warnings, want)
	}
}

func fails(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want %q", err, says)
	}
}

func TestNothingIsTrustedUnasked(t *testing.T) {
	s := newSite(t)
	s.provider.Enrol(s.Log, s.declaration)
	s.Add(s.Nonce(), testkit.Verifier)
	s.Add(&entry.Ruling{Service: s.provider.Service, Subject: entry.Subject{Kind: entry.SubjectDeclaration, ID: s.declaration.ID}}, testkit.Verifier)

	d := s.draft(Options{})
	warns(t, d, "SIMULATED")
	_, err := load(t, d, offers)
	fails(t, err, `"draft" marks a policy`)
	_, err = load(t, d, draftLine)
	fails(t, err, `"providers"`)
	_, err = load(t, d, draftLine, "#")
	fails(t, err, "delete both characters")

	// A confirmed key says who somebody is, and approves nothing.
	d = s.draft(confirming(s.provider.Key, testkit.Verifier, s.Key, s.Witnesses[0]))
	_, err = load(t, d, draftLine)
	fails(t, err, `"declarations"`)
	active := regexp.MustCompile(`(?m)^ *#.*\n`).ReplaceAllString(string(d.YAML()), "")
	if !strings.Contains(active, "- provider+") || strings.Count(active, "- verifier+") != 1 || !strings.Contains(active, "rulings:\n\n") || strings.Contains(active, "simulated") {
		t.Errorf("these lines are in force:\n%s", active)
	}
}

func TestAcceptedDraftAuditsClean(t *testing.T) {
	s := newSite(t)
	options := Options{Verifier: testkit.Verifier.VerifierKey}
	var guards []*testkit.Instance
	for _, m := range machines.Enclaves(s.Now) {
		options.testRoots = append(options.testRoots, m.Root())
		for range 2 {
			key, body := s.provider.Enrolment(s.Log, s.declaration)
			body.Platform, body.Evidence = m.Platform(), testkit.Must(m.Attest(entry.UserData(testkit.Origin, key.Public, s.declaration.ID, s.Head())))
			for _, file := range m.Collateral() {
				body.Collateral = append(body.Collateral, entry.File{s.Add(&entry.Blob{Service: s.provider.Service, Data: file}, s.provider.Key).ID})
			}
			guards = append(guards, &testkit.Instance{Key: key, Enrolment: s.Add(body, key, s.provider.EnrolmentKey)})
		}
	}
	for _, g := range append(guards, s.provider.Enrol(s.Log, s.declare(s.provider))) {
		b := g.Batch(s.Log, 1, 0)
		b.Final = true
		s.Add(b, g.Key)
	}
	for range 3 {
		s.Now = s.Now.Add(time.Minute)
		s.Add(s.Nonce(), testkit.Verifier)
	}
	p := accept(t, s.draft(options))
	p.TestRoots, p.Rulers = options.testRoots, nil
	r := testkit.Must(monitor.Audit(t.Context(), p, s.Files(), monitor.AuditOptions{}))
	if r.Verdict != audit.Complete || r.Records != 7 || len(p.Services[0].Measurements) != 4 || strings.Contains(fmt.Sprint(r.Services[0].Notes), "grace") {
		t.Errorf("with %d measurements the audit gives %+v", len(p.Services[0].Measurements), r)
	}
}

func TestOnlyProvenMeasurementsAreOffered(t *testing.T) {
	s := newSite(t)
	honest := s.provider.Enrol(s.Log, s.declaration)
	enrol := func(p *testkit.Provider, m interface {
		Platform() string
		Attest(entry.Hash) ([]byte, error)
	}, bound bool) {
		key, body := p.Enrolment(s.Log, s.declaration)
		userData := honest.Enrolment.ID
		if bound {
			userData = entry.UserData(testkit.Origin, key.Public, s.declaration.ID, s.Head())
		}
		body.Platform, body.Evidence = m.Platform(), testkit.Must(m.Attest(userData))
		s.Add(body, key, p.EnrolmentKey)
	}
	debug := nitrotest.New(nil, s.Now)
	for i := range 3 {
		clear(debug.PCRs[i])
	}
	enrol(s.provider, debug, true)
	enrol(s.provider, nitrotest.New(nil, s.Now), true)
	enrol(s.provider, simulated.TEE{Measurement: entry.Hash{1}}, false)
	enrol(testkit.NewProvider("stranger", ""), simulated.TEE{Measurement: entry.Hash{2}}, true)

	d := s.draft(Options{testRoots: []entry.Hash{debug.Root()}})
	warns(t, d, "SIMULATED", "no measurement to offer: 3")
	if got := accept(t, d).Services[0].Measurements; len(got) != 1 || entry.Hash(got[0].Value.Registers["digest"]) != testkit.TEE.Measurement {
		t.Errorf("it offers %+v", got)
	}
}

func TestStrangers(t *testing.T) {
	s := newSite(t)
	s.provider.Enrol(s.Log, s.declaration)
	stranger := testkit.NewProvider("stranger", s.provider.Service)
	theirs := s.declare(stranger, func(d *entry.Declaration) {
		d.LongestRequest, d.LogPolicy = 20*time.Minute, testkit.NewLog(1).Policy.Marshal()
	})
	warns(t, s.draft(Options{}), "SIMULATED", "2 keys have declared", "relies on another log key or other witnesses")

	d := s.draft(confirming(s.provider.Key))
	if text := string(d.YAML()); strings.Contains(text, theirs.ID.String()) || !strings.Contains(text, s.declaration.ID.String()) || d.Policy.Grace != 6*time.Second {
		t.Errorf("a stranger has a say in:\n%s", text)
	}
	_, err := s.read(confirming(testkit.NewKey("somebody")))
	if fails(t, err, "no key in this log has the fingerprint"); !errors.Is(err, ErrMismatch) {
		t.Error("it is no mismatch")
	}
}

func TestFlood(t *testing.T) {
	s := newSite(t)
	long := strings.Repeat("\u202e", 80)
	for i := range 150 {
		p := testkit.NewProvider(fmt.Sprint("stranger-", i), fmt.Sprint(long, i))
		p.Enrol(s.Log, s.declare(p, func(d *entry.Declaration) {
			d.Safeguards = slices.Repeat([]entry.Component{{Name: long, Binding: entry.Asserted}}, 64)
		}))
		s.Add(s.Nonce(), p.Key)
	}
	late := testkit.NewProvider("late", "late.example")
	late.Enrol(s.Log, s.declare(late))
	d := s.draft(confirming(late.Key))
	if text := d.YAML(); len(text) > 256<<10 || !strings.Contains(string(text), `name: "late.example"`) || !strings.Contains(d.Warnings[0], "left out") {
		t.Errorf("the draft has %d bytes and warns %q", len(text), d.Warnings[0])
	}
	if p := accept(t, s.draft(Options{Services: []string{"late.example"}})); len(p.Services) != 1 || p.Services[0].Name != "late.example" {
		t.Errorf("--service gave %d services", len(p.Services))
	}
}

func FuzzNamesStayText(f *testing.F) {
	for _, name := range []string{`x" , providers: [a], y: "`, "a\u2028allow_simulated: true", "#? - any", `\`, "*alias", "!!binary", "null", " ~ ",
		"ch\u0430t.example", "\u202etxt", "\ufeff", "😀 %s", "a\u00a0#?", strings.Repeat("a #? ", 50)} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if entry.CheckName(name) != nil {
			return
		}
		s := &site{Log: testkit.NewLog(4), t: t}
		p := testkit.NewProvider("provider.example", name)
		p.Enrol(s.Log, s.declare(p, func(d *entry.Declaration) {
			d.Models[0].Name, d.Safeguards[0].Name, d.Unchecked = name, name, []string{name}
		}))
		d := s.draft(Options{})
		all := string(d.YAML()) + string(d.LogPolicy()) + strings.Join(d.Warnings, "")
		if !isASCII(strings.ReplaceAll(all, "\n", "")) || strings.Count(all, "\n"+offerMark) != 4 {
			t.Fatalf("the name shows through:\n%s", all)
		}
		if got := accept(t, d).Services; len(got) != 1 || got[0].Name != name || got[0].AnyDeclaration {
			t.Fatalf("the policy has %+v", got[0])
		}
		if warned := strings.Contains(all, "not plain ASCII"); warned == isASCII(name) {
			t.Errorf("warned is %t", warned)
		}
	})
}

func TestGrace(t *testing.T) {
	for longest, want := range map[time.Duration]time.Duration{
		time.Second: 6 * time.Second, 10 * time.Minute: 16 * time.Minute, 50 * time.Minute: time.Hour, 40 * 24 * time.Hour: 6 * time.Second,
	} {
		s := newSite(t)
		s.provider.Enrol(s.Log, s.declare(s.provider, func(d *entry.Declaration) { d.LongestRequest = longest }))
		d := s.draft(Options{})
		if got, warned := accept(t, d).Grace, strings.Contains(d.Warnings[0], "does not give that"); got != want || warned != (longest > time.Hour) {
			t.Errorf("requests of %v get %v and the warnings %q, want %v", longest, got, d.Warnings, want)
		}
	}
}

func TestEmptyLog(t *testing.T) {
	l := testkit.NewLog(4)
	d := (&site{Log: l, t: t, about: about.Marshal(l.Policy, "")}).draft(Options{})
	warns(t, d, "Nobody has declared a service")
	_, err := load(t, d, draftLine, offers)
	fails(t, err, `"name"`)
	_, err = (&site{Log: l, t: t}).read(Options{})
	fails(t, err, "--log-policy")
}

func TestWhereTheLogPolicyComesFrom(t *testing.T) {
	s := newSite(t)
	parse := func(from, to string) *policy.Log {
		return testkit.Must(policy.ParseLog([]byte(strings.ReplaceAll(string(s.Policy.Marshal()), from, to))))
	}
	weak := parse("majority 3", "majority 2")
	s.about = about.Marshal(weak, "")
	warns(t, s.draft(Options{}), "The quorum is unsafe")
	warns(t, s.draft(Options{LogPolicy: s.Policy}))

	s.about = nil
	s.declare(testkit.NewProvider("stranger", "other.example"), func(d *entry.Declaration) { d.LogPolicy = weak.Marshal() })
	s.declare(s.provider, func(d *entry.Declaration) { d.LogPolicy = testkit.NewLog(9).Policy.Marshal() })
	warns(t, s.draft(Options{}), "declaration at entry 1", "The quorum is unsafe", "relies on another")
	warns(t, s.draft(confirming(s.provider.Key)), "declaration at entry 0", "relies on another", "relies on another")

	for says, file := range map[string][]byte{
		"not the one that its log policy describes": about.Marshal(parse(s.Key.VerifierKey, testkit.NewKey("other.example").VerifierKey), ""),
		"does not print":     about.Marshal(parse("majority", "a\u202eb"), ""),
		"quorum none":        about.Marshal(parse("quorum majority", "quorum none"), ""),
		"HOST:PORT":          about.Marshal(s.Policy, "a\nallow_simulated: true\n:1"),
		"not a JSON object":  []byte("<html>"),
		"needs a newer rele": []byte(`{"format": "rollcall-log/2"}`),
	} {
		s.about = file
		_, err := s.read(Options{})
		fails(t, err, says)
	}
}

func TestAddressesThatTheLogNames(t *testing.T) {
	s := newSite(t)
	s.provider.Enrol(s.Log, s.declaration)
	for said, want := range map[string]string{":8081": `  ingest: "log.example:8081"`, "LOG.example:1": `  ingest: "LOG.example:1"`,
		"elsewhere.example:1": `#?  ingest: "elsewhere.example:1"`} {
		s.about = about.Marshal(s.Policy, said)
		if d := s.draft(Options{}); !strings.Contains(string(d.YAML()), "\n"+want+"\n") || d.IngestNamed == strings.HasPrefix(want, offerMark) {
			t.Errorf("%s gives:\n%s", said, d.YAML())
		}
	}
	for url, kept := range map[string]bool{"https://w.example/a": true, "http://log.example:1": true, "http://w.example": false,
		"https://192.0.2.1": false, "https://intranet": false, "https://a.internal": false, "https://user:secret@w.example": false, "https://w.example/?secret": false} {
		key := s.Witnesses[0].WitnessKey
		s.about = about.Marshal(testkit.Must(policy.ParseLog([]byte(strings.Replace(string(s.Policy.Marshal()), key, key+" "+url, 1)))), "")
		if got := accept(t, s.draft(Options{})).Logs[0].Value.Witnesses()[0].URL; (got == url) != kept || strings.Contains(string(s.about), "secret") {
			t.Errorf("%s becomes %q, by way of %s", url, got, s.about)
		}
	}
}
