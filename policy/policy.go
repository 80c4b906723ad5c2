package policy

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

// A Policy is everything that one checker trusts. It is safe for concurrent use as long as nobody changes it.
type Policy struct {
	// Origin names the log.
	Origin string
	// URL is where the log is read: a URL or a folder. Mirror is read if that cannot be reached, and Ingest is
	// the gRPC address. Any may be empty. None is trusted.
	URL, Mirror, Ingest string
	IngestTLS           IngestTLS

	Logs      []Ranged[*Log]
	Verifiers []Ranged[entry.PublicKey]
	// Rulers are the verifiers whose approvals and revocations count.
	Rulers   []Ranged[entry.PublicKey]
	Services []*Service
	// Auditors are the keys whose evaluations count, and PlanVerifiers those whose monitoring plans are trusted.
	Auditors, PlanVerifiers []Ranged[entry.PublicKey]

	// Grace is how long an instance has to answer an epoch and log the records that its answer counts.
	Grace time.Duration
	// LoggingDelay is how long an entry is expected to take to get under a head. It serves only to warn when
	// Grace is too short for a declaration.
	LoggingDelay time.Duration
	// AllowSimulated lets evidence pass that no hardware made.
	AllowSimulated bool
	// TestRoots are fingerprints of root certificates trusted besides the vendors'. What rests on one is simulated.
	TestRoots []entry.Hash

	// Platforms lists the accepted platforms, or is nil to accept all.
	Platforms []Ranged[string]
	// Chips has an allow-list, in lowercase hexadecimal, for each platform that is limited to one.
	Chips  map[string][]Ranged[string]
	Floors []Ranged[Floor]
	// PatchingGrace is how long firmware stays acceptable after its successor is announced.
	PatchingGrace time.Duration
}

// IngestTLS names the files for submitting to an address that starts with tls://. They are read only for that.
type IngestTLS struct {
	// CAFile has the authorities to trust in place of the system's.
	CAFile string
	// Certificate and Key are the submitter's own, for a log that asks for one.
	Certificate, Key string
}

// A Service is what a policy trusts for one service.
type Service struct {
	Name      string
	Providers []Ranged[entry.PublicKey]
	// Declarations are the identities of reviewed declarations. AnyDeclaration accepts others too, unreviewed.
	Declarations   []Ranged[entry.Hash]
	AnyDeclaration bool
	// Measurements are approved as guards, and StandaloneMeasurements for imported attestations alone.
	Measurements           []Ranged[Measurement]
	StandaloneMeasurements []Ranged[Measurement]
	// Requirements must all be met by the declaration of an enrolment in their range.
	Requirements []Ranged[Requirement]
	// LossBudget is how many unaccounted requests an audit tolerates before it fails.
	LossBudget uint64
}

// A Measurement identifies the code in an enclave.
type Measurement struct {
	Release  string
	Platform string
	// Registers has the platform's values by name, such as "pcr0".
	Registers map[string][]byte
}

// Matches reports whether evidence from a platform shows this measurement.
func (m Measurement) Matches(platform string, registers map[string][]byte) bool {
	return m.Platform == platform && maps.EqualFunc(m.Registers, registers, bytes.Equal)
}

// A Ranged value is trusted for the log entries from index From up to, but not including, Until.
// An Until of 0 means no end.
type Ranged[T any] struct {
	Value       T
	From, Until uint64
}

// Holds reports whether the value is trusted at a log index.
func (r Ranged[T]) Holds(index uint64) bool {
	return index >= r.From && (r.Until == 0 || index < r.Until)
}

func listed[T comparable](list []Ranged[T], value T, index uint64) bool {
	return slices.ContainsFunc(list, func(r Ranged[T]) bool { return r.Value == value && r.Holds(index) })
}

// Service returns the named service, or nil if the policy does not name it.
func (p *Policy) Service(name string) *Service {
	for _, s := range p.Services {
		if s.Name == name {
			return s
		}
	}
	return nil
}

// HasVerifier reports whether a nonce by this key counts at a log index.
func (p *Policy) HasVerifier(key entry.PublicKey, index uint64) bool {
	return listed(p.Verifiers, key, index)
}

// HasRuler reports whether a ruling by this key counts at a log index.
func (p *Policy) HasRuler(key entry.PublicKey, index uint64) bool {
	return listed(p.Rulers, key, index)
}

// HasProvider reports whether this key speaks for the service at a log index.
func (s *Service) HasProvider(key entry.PublicKey, index uint64) bool {
	return listed(s.Providers, key, index)
}

// Reviewed reports whether the declaration is approved by name for an enrolment at a log index.
func (s *Service) Reviewed(declaration entry.Hash, index uint64) bool {
	return listed(s.Declarations, declaration, index)
}

// Digest identifies what the policy trusts. Comments, spelling and the log's location do not change it.
func (p *Policy) Digest() entry.Hash {
	var text []byte
	line := func(format string, args ...any) { text = fmt.Appendf(text, format+"\n", args...) }
	line("rollcall/policy/v1\n%q %d %d %t", p.Origin, p.Grace, p.LoggingDelay, p.AllowSimulated)
	for _, l := range p.Logs {
		line("log %q %d %d", l.Value.Marshal(), l.From, l.Until)
	}
	keys := func(label string, list []Ranged[entry.PublicKey]) {
		for _, k := range list {
			line("%s %v %d %d", label, k.Value, k.From, k.Until)
		}
	}
	keys("verifier", p.Verifiers)
	keys("ruler", p.Rulers)
	keys("auditor", p.Auditors)
	keys("plan-verifier", p.PlanVerifiers)
	line("hardware %d %v", p.PatchingGrace, p.TestRoots)
	for _, name := range p.Platforms {
		line("platform %q %d %d", name.Value, name.From, name.Until)
	}
	for _, platform := range slices.Sorted(maps.Keys(p.Chips)) {
		for _, chip := range p.Chips[platform] {
			line("chip %q %q %d %d", platform, chip.Value, chip.From, chip.Until)
		}
	}
	for _, f := range p.Floors {
		line("floor %q %q %v %d %q %d %d %d", f.Value.Platform, f.Value.Family, f.Value.Versions, f.Value.Since.Unix(),
			f.Value.Statuses, f.Value.MinEvaluation, f.From, f.Until)
	}
	measurements := func(label string, list []Ranged[Measurement]) {
		for _, m := range list {
			line("%s %q %q %d %d", label, m.Value.Release, m.Value.Platform, m.From, m.Until)
			for _, name := range slices.Sorted(maps.Keys(m.Value.Registers)) {
				line("register %q %x", name, m.Value.Registers[name])
			}
		}
	}
	for _, s := range p.Services {
		line("service %q %t %d", s.Name, s.AnyDeclaration, s.LossBudget)
		keys("provider", s.Providers)
		for _, r := range s.Requirements {
			line("require %t %q %t %q %d %d %d", r.Value.MeasuredModels, r.Value.Evaluations, r.Value.LimitUnchecked, r.Value.Unchecked,
				r.Value.Monitoring, r.From, r.Until)
		}
		for _, d := range s.Declarations {
			line("declaration %v %d %d", d.Value, d.From, d.Until)
		}
		measurements("measurement", s.Measurements)
		measurements("standalone", s.StandaloneMeasurements)
	}
	return sha256.Sum256(text)
}
