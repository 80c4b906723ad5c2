package entry

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"
)

// MaxQuestions is the most questions in a plan.
const MaxQuestions = 16

// The methods by which a classifier answers a plan's questions. A guard refuses one that it does not know.
const (
	MethodRules = "rules" // each question's text is an RE2 expression
	MethodChat  = "chat"  // each is a yes/no question, put to a model over chat completions
)

const (
	planDomain         = "rollcall/plan/v1\n"
	planProviderDomain = "rollcall/plan-provider/v1\n"
	planVerifierDomain = "rollcall/plan-verifier/v1\n"
	maxQuestionSize    = 1024
	maxAPIs            = 16
)

// A Plan is the monitoring that a provider and a verifier have agreed on. Guards put its questions to the traffic
// in its scope, and release only a [Tally].
type Plan struct {
	Service string `json:"service"`
	// MinGroup is the step, in answered exchanges, by which a tally advances. It is at least 2.
	MinGroup   uint32    `json:"minimum_group"`
	Method     string    `json:"method"`
	Classifier Component `json:"classifier"`

	// APIs, Models and Outcomes are the scope. Each is in ascending order, and means all if it is empty.
	APIs     []string  `json:"apis"`
	Models   []string  `json:"models"`
	Outcomes []Outcome `json:"outcomes"`
	// The classifier reads at least one of the two.
	ReadsPrompt bool `json:"reads_prompt"`
	ReadsReply  bool `json:"reads_reply"`

	Questions []Question `json:"questions"`

	// Provider and Verifier are nil until that party has signed.
	Provider *Consent `json:"provider"`
	Verifier *Consent `json:"verifier"`
}

// A Question is answered with yes or no for each exchange.
type Question struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

// A Consent is one party's signature of a [Plan].
type Consent struct {
	Key       PublicKey `json:"key"`
	Signature []byte    `json:"signature"`
}

// Covers reports whether an exchange is in the plan's scope.
func (p *Plan) Covers(api, model string, outcome Outcome) bool {
	return admits(p.APIs, api) && admits(p.Models, model) && admits(p.Outcomes, outcome)
}

func admits[T comparable](scope []T, v T) bool { return len(scope) == 0 || slices.Contains(scope, v) }

// Reads names what the classifier reads: "prompt", "reply" or both.
func (p *Plan) Reads() (parts []string) {
	if p.ReadsPrompt {
		parts = append(parts, "prompt")
	}
	if p.ReadsReply {
		parts = append(parts, "reply")
	}
	return parts
}

// Digest identifies all of the plan but its signatures.
func (p *Plan) Digest() Hash {
	var w writer
	p.encodeTerms(&w)
	terms, _ := w.Bytes() // What is too long to encode is never signed, and never verifies.
	return hashOf(planDomain, terms)
}

// SignAsProvider sets Provider.
func (p *Plan) SignAsProvider(key ed25519.PrivateKey) error {
	p.Provider = &Consent{PublicKeyOf(key), ed25519.Sign(key, p.message(planProviderDomain))}
	return p.Check()
}

// SignAsVerifier sets Verifier.
func (p *Plan) SignAsVerifier(key ed25519.PrivateKey) error {
	p.Verifier = &Consent{PublicKeyOf(key), ed25519.Sign(key, p.message(planVerifierDomain))}
	return p.Check()
}

func (p *Plan) message(domain string) []byte {
	digest := p.Digest()
	return append([]byte(domain), digest[:]...)
}

// Check checks a plan that may still await signatures: its terms, and the signatures that it has.
func (p *Plan) Check() error {
	if err := p.check(); err != nil {
		return err
	}
	verify := func(party, domain string, c *Consent) error {
		if c != nil && (c.Key.Check() != nil || !c.Key.verifies(p.message(domain), c.Signature)) {
			return fmt.Errorf("%w: the monitoring plan was changed, or key %v did not sign it as the %s", ErrSignature, c.Key, party)
		}
		return nil
	}
	if p.Provider != nil && p.Verifier != nil && p.Provider.Key == p.Verifier.Key {
		return errors.New("the monitoring plan is signed by one key as both provider and verifier, and needs two parties")
	}
	if err := verify("provider", planProviderDomain, p.Provider); err != nil {
		return err
	}
	return verify("verifier", planVerifierDomain, p.Verifier)
}

// Verify checks that the plan may run under a declaration of the service that provider signs, which [Parse] does
// not: it is for that service, and that provider and another key have signed it. Whether the other is a trusted
// verifier is the caller's question.
func (p *Plan) Verify(service string, provider PublicKey) error {
	switch {
	case p.Provider == nil:
		return errors.New("the monitoring plan lacks the provider's signature")
	case p.Verifier == nil:
		return errors.New("the monitoring plan lacks a verifier's signature")
	case p.Service != service:
		return fmt.Errorf("the monitoring plan is for the service %q, not %q", p.Service, service)
	case p.Provider.Key != provider:
		return fmt.Errorf("the monitoring plan's provider is key %v, but the declaration's is %v", p.Provider.Key, provider)
	}
	return p.Check()
}

func (p *Plan) encodeTerms(w *writer) {
	w.text8(p.Service)
	w.AddUint32(p.MinGroup)
	w.text8(p.Method)
	w.component(p.Classifier)
	list(w, p.APIs, w.text8)
	list(w, p.Models, w.text8)
	list(w, p.Outcomes, func(o Outcome) { w.AddUint8(uint8(o)) })
	w.bool(p.ReadsPrompt)
	w.bool(p.ReadsReply)
	list(w, p.Questions, func(q Question) {
		w.text8(q.Name)
		w.bytes16([]byte(q.Text))
	})
}

func (w *writer) plan(p Plan) {
	p.encodeTerms(w)
	for _, consent := range []*Consent{p.Provider, p.Verifier} {
		optional(w, consent, func(c Consent) {
			w.key(c.Key)
			w.bytes16(c.Signature)
		})
	}
}

func (r *reader) plan() Plan {
	consent := func() Consent { return Consent{Key: r.key(), Signature: r.bytes16()} }
	return Plan{
		Service: r.text8(), MinGroup: r.uint32(), Method: r.text8(), Classifier: r.component(),
		APIs: listOf(r, r.text8), Models: listOf(r, r.text8), Outcomes: listOf(r, func() Outcome { return Outcome(r.uint8()) }),
		ReadsPrompt: r.bool(), ReadsReply: r.bool(),
		Questions: listOf(r, func() Question { return Question{Name: r.text8(), Text: string(r.bytes16())} }),
		Provider:  optionalOf(r, consent), Verifier: optionalOf(r, consent),
	}
}

func (p *Plan) check() error {
	switch {
	case p.MinGroup < 2:
		return errors.New("a plan's minimum group must be at least 2")
	case !p.ReadsPrompt && !p.ReadsReply:
		return errors.New("a plan's classifier must read the prompt, the reply or both")
	case len(p.Questions) < 1 || len(p.Questions) > MaxQuestions:
		return fmt.Errorf("a plan has 1 to %d questions, not %d", MaxQuestions, len(p.Questions))
	}
	for i, o := range p.Outcomes {
		if !outcomeNames.has(uint8(o)) || (i > 0 && o <= p.Outcomes[i-1]) {
			return errors.New("a plan's outcomes must be known ones, in ascending order")
		}
	}
	for i, q := range p.Questions {
		if err := CheckName(q.Name); err != nil {
			return err
		}
		if q.Text == "" || len(q.Text) > maxQuestionSize || !utf8.ValidString(q.Text) {
			return fmt.Errorf("the text of the question %q must be 1 to %d bytes of UTF-8", q.Name, maxQuestionSize)
		}
		if slices.ContainsFunc(p.Questions[:i], func(earlier Question) bool { return earlier.Name == q.Name }) {
			return fmt.Errorf("two questions are named %q", q.Name)
		}
	}
	return errors.Join(CheckName(p.Service), CheckName(p.Method), checkComponents([]Component{p.Classifier}),
		checkNames("a plan's APIs", p.APIs, maxAPIs), checkNames("a plan's models", p.Models, maxComponents))
}
