package entry

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	configDomain  = "rollcall/config/v1\n"
	maxComponents = 64
	maxApprovers  = 16
	maxUnchecked  = 16
)

// MaxUnixTime is the last second of the year 9999, the last that RFC 3339 can write. No time in a log is later.
const MaxUnixTime = 253402300799

// A Declaration is a provider's signed statement of how a service's guards are set up.
type Declaration struct {
	Service string
	Serial  uint64
	// Expiry, in whole seconds, ends enrolment under the declaration. Running instances live out their lifetime.
	Expiry time.Time
	// EnrolmentKey must countersign each enrolment, so that strangers cannot enrol in the provider's name.
	EnrolmentKey PublicKey
	// LogPolicy is a C2SP tlog-policy: the log key and witness quorum by which guards verify heads.
	LogPolicy []byte

	// Window is W: the most tickets that may lack a verified record.
	Window uint32
	// LongestRequest, AnswerInterval and Lifetime are whole milliseconds.
	LongestRequest time.Duration
	AnswerInterval time.Duration
	Lifetime       time.Duration
	// Strict guards hold each response until its record is in the log.
	Strict bool
	// Approvers are verifiers who must all have approved the declaration in the log before a guard enrols.
	Approvers []PublicKey

	Models     []Component
	Safeguards []Component // in the order in which they run
	// Unchecked names the kinds of content that pass without being checked, such as "images", in ascending order.
	Unchecked []string
	// Evaluations are each about one of Models. See [Evaluation.Verify].
	Evaluations []Evaluation
	// Plan is nil if nothing is monitored. See [Plan.Verify].
	Plan *Plan
	// Agents is nil if the guards run no tasks.
	Agents *Agents

	// Config is the guard's effective configuration or, if ConfigHidden, its [ConfigDigest].
	Config       []byte
	ConfigHidden bool
}

// A Component is a model, a safeguard or a classifier.
type Component struct {
	Name    string  `json:"name"`
	Binding Binding `json:"binding"`
	// Digest identifies the component's files. It is zero if none is declared.
	Digest Hash `json:"digest,omitzero"`
}

// A Binding says what a claim about a component rests on.
type Binding uint8

// The bindings.
const (
	Asserted Binding = 1 // the provider's word
	Measured Binding = 2 // runs inside the enclave
)

var bindingNames = enum{"asserted", "measured"}

func (b Binding) String() string { return bindingNames.name(uint8(b)) }

// MarshalText implements [encoding.TextMarshaler].
func (b Binding) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (b *Binding) UnmarshalText(text []byte) error { return bindingNames.parse(text, (*uint8)(b)) }

// ConfigDigest commits to a configuration without showing it.
func ConfigDigest(salt Hash, config []byte) Hash { return hashOf(configDomain, salt[:], config) }

// Declares reports whether config is the declared configuration. The salt matters only if that is hidden.
func (d *Declaration) Declares(config []byte, salt Hash) bool {
	if d.ConfigHidden {
		digest := ConfigDigest(salt, config)
		return bytes.Equal(d.Config, digest[:])
	}
	return bytes.Equal(d.Config, config)
}

// Type implements [Body].
func (*Declaration) Type() Type { return TypeDeclaration }

func (d *Declaration) encode(w *writer) {
	w.text8(d.Service)
	w.AddUint64(d.Serial)
	w.AddUint64(uint64(d.Expiry.Unix()))
	w.key(d.EnrolmentKey)
	w.bytes16(d.LogPolicy)
	w.AddUint32(d.Window)
	for _, limit := range []time.Duration{d.LongestRequest, d.AnswerInterval, d.Lifetime} {
		w.AddUint32(uint32(limit.Milliseconds()))
	}
	w.bool(d.Strict)
	list(w, d.Approvers, w.key)
	list(w, d.Models, w.component)
	list(w, d.Safeguards, w.component)
	list(w, d.Unchecked, w.text8)
	list(w, d.Evaluations, w.evaluation)
	optional(w, d.Plan, w.plan)
	optional(w, d.Agents, w.agents)
	w.bool(d.ConfigHidden)
	w.bytes16(d.Config)
}

func decodeDeclaration(r *reader) Body {
	milliseconds := func() time.Duration { return time.Duration(r.uint32()) * time.Millisecond }
	return &Declaration{
		Service:        r.text8(),
		Serial:         r.uint64(),
		Expiry:         time.Unix(int64(min(r.uint64(), MaxUnixTime+1)), 0).UTC(),
		EnrolmentKey:   r.key(),
		LogPolicy:      r.bytes16(),
		Window:         r.uint32(),
		LongestRequest: milliseconds(),
		AnswerInterval: milliseconds(),
		Lifetime:       milliseconds(),
		Strict:         r.bool(),
		Approvers:      listOf(r, r.key),
		Models:         listOf(r, r.component),
		Safeguards:     listOf(r, r.component),
		Unchecked:      listOf(r, r.text8),
		Evaluations:    listOf(r, r.evaluation),
		Plan:           optionalOf(r, r.plan),
		Agents:         optionalOf(r, r.agents),
		ConfigHidden:   r.bool(),
		Config:         r.bytes16(),
	}
}

func (d *Declaration) check() error {
	if err := CheckName(d.Service); err != nil {
		return err
	}
	switch {
	case d.Expiry.Unix() < 0 || d.Expiry.Unix() > MaxUnixTime:
		return errors.New("the expiry must lie in the years 1970 to 9999")
	case d.Window == 0:
		return errors.New("the window must be at least 1")
	case len(d.Approvers) > maxApprovers:
		return fmt.Errorf("it waits for %d approvers, over the limit of %d", len(d.Approvers), maxApprovers)
	case d.ConfigHidden && len(d.Config) != len(Hash{}):
		return errors.New("a hidden configuration must be a 32-byte digest")
	}
	for _, limit := range []time.Duration{d.LongestRequest, d.AnswerInterval, d.Lifetime} {
		if limit <= 0 || limit%time.Millisecond != 0 || limit.Milliseconds() > math.MaxUint32 {
			return fmt.Errorf("the time limit %v must be whole milliseconds, from 1 ms to 49 days", limit)
		}
	}
	return errors.Join(checkComponents(d.Models), checkComponents(d.Safeguards),
		checkNames("the unchecked kinds of content", d.Unchecked, maxUnchecked), d.checkEvaluations(), d.checkPlan(), d.Agents.check())
}

func (d *Declaration) checkEvaluations() error {
	if len(d.Evaluations) > MaxEvaluations {
		return fmt.Errorf("%d evaluations are over the limit of %d", len(d.Evaluations), MaxEvaluations)
	}
	for _, e := range d.Evaluations {
		if err := e.check(); err != nil {
			return err
		}
		if !slices.ContainsFunc(d.Models, func(m Component) bool { return m.Digest == e.Model }) {
			return fmt.Errorf("the evaluation %q is of the digest %v, which no declared model has", e.Name, e.Model)
		}
	}
	return nil
}

func (d *Declaration) checkPlan() error {
	if d.Plan == nil {
		return nil
	}
	for _, name := range d.Plan.Models {
		if !slices.ContainsFunc(d.Models, func(m Component) bool { return m.Name == name }) {
			return fmt.Errorf("the monitoring plan names the model %.255q, which is not declared", name)
		}
	}
	return d.Plan.check()
}

func (w *writer) component(c Component) {
	w.text8(c.Name)
	w.AddUint8(uint8(c.Binding))
	w.hash(c.Digest)
}

func (r *reader) component() Component {
	return Component{Name: r.text8(), Binding: Binding(r.uint8()), Digest: r.hash()}
}

func checkComponents(components []Component) error {
	if len(components) > maxComponents {
		return fmt.Errorf("%d models or safeguards are over the limit of %d", len(components), maxComponents)
	}
	for _, c := range components {
		if err := CheckName(c.Name); err != nil {
			return err
		}
		if !bindingNames.has(uint8(c.Binding)) {
			return fmt.Errorf("%q has the unknown binding %d", c.Name, c.Binding)
		}
	}
	return nil
}
