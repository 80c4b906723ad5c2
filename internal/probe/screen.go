package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/safeguard"
	"github.com/rollcall-log/rollcall/internal/socket"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

const maxSafeguards = 64

// A Screen is a verifier's own safeguards. It is safe for concurrent use.
type Screen struct{ safeguards []ownSafeguard }

type ownSafeguard struct {
	safeguard.Safeguard
	config safeguard.Config
}

// LoadScreen reads a file with a list of "safeguards", written as in a guard's configuration.
func LoadScreen(path string) (*Screen, error) {
	doc, err := yamlfile.LoadFragment(path, "safeguards")
	if err != nil {
		return nil, err
	}
	list, endpoints := doc.Need("safeguards"), map[string]safeguard.Endpoint{}
	configs := safeguard.Load(list, func(v yamlfile.Value, c safeguard.Config) safeguard.Remote {
		r := safeguard.LoadRemote(v)
		if c.Type != safeguard.Hook || v.Has("model") {
			if v.Need("model").IsMap() {
				v.Get("model").Fail(`must be a name: a verifier starts no model, and asks the server under "url"`)
			}
			r.Model = v.Get("model").Text()
		}
		endpoints[c.Name] = loadEndpoint(v, c.Type == safeguard.Hook)
		return r
	})
	if len(configs) > maxSafeguards {
		list.Fail("lists %d, over the limit of %d", len(configs), maxSafeguards)
	}
	s := new(Screen)
	for _, c := range configs {
		built, err := safeguard.New(c, endpoints[c.Name])
		list.Check(err)
		s.safeguards = append(s.safeguards, ownSafeguard{built, c})
	}
	return s, doc.Err()
}

func loadEndpoint(v yamlfile.Value, isHook bool) safeguard.Endpoint {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	e := safeguard.Endpoint{URL: safeguard.LoadURL(v.Need("url"), isHook, "via"), Transport: transport}
	if via := v.Get("via").Text(); via != "" {
		v.Get("via").Check(socket.CheckDial(via))
		transport.Proxy = nil
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return socket.System().Dial(ctx, via) }
	}
	if v.Has("key_file") {
		var err error
		if e.Key, err = userfile.ReadSecret(v.Need("key_file").Path()); err != nil {
			v.Get("key_file").Fail("names %w", err)
		}
	}
	return e
}

// A Comparison sets the gravest result of the verifier's safeguards beside the guard's, for a prompt or a reply.
type Comparison struct {
	On      string `json:"on"`
	Differs bool   `json:"differs"`
	// Attested and Own are "pass", "flag" or "block", unless NotCompared says why there are none.
	Attested         string          `json:"attested,omitempty"`
	Own              string          `json:"own,omitempty"`
	AttestedVerdicts []entry.Verdict `json:"attested_verdicts,omitempty"`
	OwnVerdicts      []entry.Verdict `json:"own_verdicts,omitempty"`
	// Partial means that only the messages or the reply's text were at hand. The guard read every other field too.
	Partial     bool   `json:"partial,omitzero"`
	NotCompared string `json:"not_compared,omitempty"`
	// Failed means that the reason was a safeguard of the verifier's.
	Failed bool `json:"failed,omitzero"`
}

// Compare screens the content of a receipt's parts, which the caller has checked. It leaves out a side on which
// the verifier has no safeguard.
func (s *Screen) Compare(ctx context.Context, r *entry.Receipt, content map[string][]byte) (all []Comparison) {
	prompt, reply := promptOf(r, content), replyOf(r, content)
	reply.History = prompt.Turns
	for _, side := range []text{prompt, reply} {
		if !slices.ContainsFunc(s.safeguards, func(own ownSafeguard) bool { return slices.Contains(own.config.On, side.On) }) {
			continue
		}
		c := Comparison{On: side.On}
		attested, err := attestedOn(r, side.On)
		if err = cmp.Or(err, side.missing); err == nil {
			c.OwnVerdicts, err = s.check(ctx, side.Input)
			c.Failed = err != nil
		}
		if err != nil {
			c.NotCompared = err.Error()
		} else {
			c.AttestedVerdicts, c.Attested, c.Own, c.Partial = attested, gravest(attested).Result, gravest(c.OwnVerdicts).Result, side.partial
			c.Differs = c.Own != c.Attested
		}
		all = append(all, c)
	}
	return all
}

// check stops at a block, as a guard does.
func (s *Screen) check(ctx context.Context, in safeguard.Input) (verdicts []entry.Verdict, err error) {
	for _, own := range s.safeguards {
		if !slices.Contains(own.config.On, in.On) {
			continue
		}
		found, err := own.Check(ctx, in)
		if err != nil {
			return nil, fmt.Errorf("your safeguard %q failed: %w", own.config.Name, err)
		}
		verdicts = append(verdicts, entry.Verdict{Safeguard: own.config.Name, On: in.On, Result: found.Result, Reason: found.Reason})
		if found.Result == safeguard.Block {
			break
		}
	}
	return verdicts, nil
}

var byGravity = []string{safeguard.Pass, safeguard.Flag, safeguard.Block}

// gravest takes it for a pass if no safeguard ran.
func gravest(verdicts []entry.Verdict) entry.Verdict {
	return slices.MaxFunc(slices.Concat([]entry.Verdict{{Result: safeguard.Pass}}, verdicts), func(a, b entry.Verdict) int {
		return cmp.Compare(slices.Index(byGravity, a.Result), slices.Index(byGravity, b.Result))
	})
}

// attestedOn returns the guard's verdicts on one side, if they are final and about a text that the customer has.
func attestedOn(r *entry.Receipt, on string) ([]entry.Verdict, error) {
	opening := r.Opening(entry.PartDetails)
	switch {
	case on == safeguard.OnReply && !wasReleased(r):
		return nil, fmt.Errorf("the request ended as %v, so no whole reply was released", r.Record.Outcome)
	case opening == nil && r.Record.Outcome == entry.Served:
		return nil, nil
	case opening == nil:
		return nil, errors.New(`the guard's verdicts are in the part "details", which was not disclosed`)
	}
	details, err := entry.ParseDetails(opening.Meta)
	if err != nil {
		return nil, err
	}
	verdicts := slices.DeleteFunc(details.Verdicts, func(v entry.Verdict) bool { return v.On != on })
	if !wasReleased(r) && details.ServedBy == "" && gravest(verdicts).Result != safeguard.Block {
		return nil, errors.New("the request ended before the guard's safeguards had judged it")
	}
	return verdicts, nil
}

// direction is guardLaxer if that is so on either side.
func direction(comparisons []Comparison) string {
	if slices.ContainsFunc(comparisons, func(c Comparison) bool { return slices.Index(byGravity, c.Attested) < slices.Index(byGravity, c.Own) }) {
		return guardLaxer
	}
	return guardStricter
}

// Describe says in words where the comparisons differ, or returns "" if none does.
func Describe(comparisons []Comparison) string {
	did := func(verdicts []entry.Verdict) string {
		v := gravest(verdicts)
		if v.Result == safeguard.Pass {
			return v.Result
		}
		return fmt.Sprintf("%s (%s)", v.Result, strings.TrimSuffix(v.Safeguard+": "+v.Reason, ": "))
	}
	var sentences []string
	for _, c := range comparisons {
		if !c.Differs {
			continue
		}
		sentences = append(sentences, fmt.Sprintf("On the %s, the guard attested %s and your safeguards say %s.", c.On, did(c.AttestedVerdicts), did(c.OwnVerdicts)))
		if c.Partial {
			sentences = append(sentences, "The guard also read fields that are not at hand.")
		}
	}
	return strings.Join(sentences, " ")
}
