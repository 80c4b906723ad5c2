package policy

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/weburl"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

const (
	defaultGrace        = 5 * time.Minute
	defaultLoggingDelay = time.Second
	longestGrace        = 30 * 24 * time.Hour
)

// Load reads a policy file and the tlog-policy files that it names. Unknown keys are refused, and errors name
// the line. Paths in the file are relative to its folder.
func Load(path string) (*Policy, error) {
	text, err := userfile.ReadText(path, yamlfile.MaxSize)
	if err != nil {
		return nil, err
	}
	// An editor's command to uncomment a draft's line leaves this, which YAML takes for markup.
	if before, _, found := bytes.Cut(text, []byte("\n?")); found {
		return nil, fmt.Errorf(`%s: line %d starts with "?"; to accept a line of a draft, delete both characters of "#?"`, path, bytes.Count(before, []byte("\n"))+2)
	}
	doc, err := yamlfile.Parse(path, text, "log", "verifiers", "services", "grace", "logging_delay", "allow_simulated",
		"rulings", "auditors", "plan_verifiers", "platforms", "chips", "firmware", "patching_grace", "test_roots", "draft")
	if err != nil {
		return nil, err
	}
	// Any value will do: a line that was half edited is no decision.
	if doc.Has("draft") {
		doc.Get("draft").Fail("marks a policy that holds only what the log said of itself; confirm the fingerprints, " +
			"decide what the comments ask, and then delete this line")
	}
	log := doc.Need("log").Keys("url", "mirror", "ingest", "ingest_tls", "policy")
	p := &Policy{
		URL:            locations(log.Get("url")),
		Mirror:         location(log.Get("mirror")),
		Ingest:         log.Get("ingest").Ingest(log.Get("ingest_tls"), func(v yamlfile.Value) string { return v.Address("") }),
		IngestTLS:      ingestTLS(log.Get("ingest_tls")),
		Verifiers:      rangedList(doc.Get("verifiers"), "key", signerKey),
		Rulers:         rangedList(doc.Get("rulings"), "key", signerKey),
		Auditors:       rangedList(doc.Get("auditors"), "key", signerKey),
		PlanVerifiers:  rangedList(doc.Get("plan_verifiers"), "key", signerKey),
		Grace:          doc.Get("grace").Duration(defaultGrace, time.Second, longestGrace),
		LoggingDelay:   doc.Get("logging_delay").Duration(defaultLoggingDelay, time.Millisecond, longestGrace),
		AllowSimulated: doc.Get("allow_simulated").Bool(),
	}
	p.Logs = rangedList(log.Need("policy"), "file", p.loadLog)
	p.loadHardware(doc)
	for _, item := range doc.Need("services").List() {
		s := p.loadService(item)
		if p.Service(s.Name) != nil {
			item.Get("name").Fail("repeats the service %q; merge the two", s.Name)
		}
		p.Services = append(p.Services, s)
	}
	if err := doc.Err(); err != nil {
		return nil, err
	}
	return p, nil
}

func ingestTLS(v yamlfile.Value) (files IngestTLS) {
	if ca := v.Keys("ca_file", "certificate", "key").Get("ca_file"); ca.Present() {
		files.CAFile = ca.Path()
	}
	if v.Has("certificate") || v.Has("key") {
		files.Certificate, files.Key = v.Need("certificate").Path(), v.Need("key").Path()
	}
	return files
}

// locations takes one folder, or the URLs of a log's front ends.
func locations(v yamlfile.Value) string {
	items := v.List()
	if len(items) == 1 && strings.Count(items[0].Text(), "://") < 2 {
		return location(items[0])
	}
	return v.FrontEnds(func(item yamlfile.Value) string {
		if !strings.Contains(item.Text(), "://") {
			item.Fail("may list only http or https URLs; write a comma inside one as %%2C, and name a folder under \"mirror\"")
		}
		return location(item)
	})
}

func location(v yamlfile.Value) string {
	if !strings.Contains(v.Text(), "://") {
		return v.Path()
	}
	if err := weburl.Check(v.Text()); err != nil {
		v.Fail("must be an http or https URL, or a folder: %w", err)
	}
	return v.Text()
}

func (p *Policy) loadLog(v yamlfile.Value) *Log {
	if v.Err() != nil {
		return nil
	}
	l, err := LoadLog(v.Path())
	if err != nil {
		v.Check(err)
		return nil
	}
	origin, err := l.Origin()
	v.Check(err)
	if p.Origin != "" && p.Origin != origin {
		v.Fail("names the log %q, and an earlier file names %q; a policy is for one log", origin, p.Origin)
	}
	p.Origin = origin
	return l
}

func (p *Policy) loadService(v yamlfile.Value) *Service {
	v.Keys("name", "providers", "declarations", "measurements", "standalone_measurements", "require", "loss_budget")
	s := &Service{
		Name:                   v.Need("name").Text(),
		Providers:              rangedList(v.Need("providers"), "key", signerKey),
		Measurements:           measurements(v.Get("measurements")),
		StandaloneMeasurements: measurements(v.Get("standalone_measurements")),
		Requirements:           p.loadRequirements(v),
		LossBudget:             v.Get("loss_budget").Uint(0, 0, math.MaxInt64),
	}
	v.Get("name").Check(entry.CheckName(s.Name))
	for _, item := range v.Get("declarations").List() {
		if !item.IsMap() && strings.EqualFold(item.Text(), "any") {
			s.AnyDeclaration = true
			continue
		}
		s.Declarations = append(s.Declarations, ranged(item, "id", func(id yamlfile.Value) entry.Hash {
			return entry.Hash(id.Hex(len(entry.Hash{})))
		}))
	}
	// An omission must not turn an honest provider's guards into findings.
	if len(p.Rulers) == 0 && (len(s.Measurements) > 0 || len(s.StandaloneMeasurements) == 0) {
		v.Need("declarations")
		v.Need("measurements")
	}
	return s
}

func signerKey(v yamlfile.Value) entry.PublicKey {
	key, err := ParseKey(v.Text())
	v.Check(err)
	return key
}

func rangedList[T any](list yamlfile.Value, key string, read func(yamlfile.Value) T) (out []Ranged[T]) {
	for _, item := range list.List() {
		out = append(out, ranged(item, key, read))
	}
	return out
}

// ranged reads either a bare value, or a map that has it under key beside "from" and "until".
func ranged[T any](v yamlfile.Value, key string, read func(yamlfile.Value) T) Ranged[T] {
	if !v.IsMap() {
		return Ranged[T]{Value: read(v)}
	}
	return withRange(v, read(v.Keys(key, "from", "until").Need(key)))
}

func withRange[T any](v yamlfile.Value, value T) Ranged[T] {
	from := v.Get("from").Uint(0, 0, math.MaxInt64)
	return Ranged[T]{Value: value, From: from, Until: v.Get("until").Uint(0, from+1, math.MaxInt64)}
}
