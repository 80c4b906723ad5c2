// Package report makes, signs and checks the report on one service and period. docs/reports.md describes its files.
package report

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/internal/review"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// format changes with the meaning or the wording of a [Report], since old ones could then not be recomputed.
const format = "rollcall-report/1"

// maxUnused limits the declarations listed under which nothing ran, since a provider can log any number.
const maxUnused = 100

// ErrUnread means that there is no report, since the log could not be read as far as it had to be.
var ErrUnread = errors.New("the log cannot be reported on")

// A Report is a function of a log's prefix, the policy, the service, the period and any forks seen elsewhere.
type Report struct {
	audit.Period `json:",inline"`
	// Declarations takes the place of the period's. MoreUnused counts those left out, under which nothing ran.
	Declarations []Declaration `json:"declarations"`
	MoreUnused   int           `json:"more_unused_declarations"`
	// Intervals divide the part of the period that the log has, each a Step long at most.
	Step      string     `json:"step"`
	Intervals []Interval `json:"intervals"`
	NotProved []string   `json:"not_proved"`

	Origin string     `json:"origin"`
	Head   entry.Head `json:"head"`
	// Elsewhere has the checkpoints seen by other routes that are not part of the prefix.
	Elsewhere    []string   `json:"elsewhere"`
	Rules        int        `json:"rules"`
	PolicyDigest entry.Hash `json:"policy_digest"`
	Policy       trust      `json:"policy"`
}

// A Declaration is what the log shows of one, and how it differs from the one in use before.
type Declaration struct {
	audit.PeriodDeclaration `json:",inline"`
	Window                  uint32            `json:"window"`
	Strict                  bool              `json:"strict"`
	Models                  []entry.Component `json:"models"`
	Safeguards              []entry.Component `json:"safeguards"`
	// Agents is nil unless its guards run tasks. Their Tools are known only if the configuration is not hidden.
	Agents *entry.Agents     `json:"agents,omitzero"`
	Tools  []entry.Component `json:"tools,omitempty"`
	// Asserted names the components behind which there is only the provider's word.
	Asserted  []string `json:"asserted"`
	Unchecked []string `json:"unchecked"`
	// Hidden is true if the log has only a digest of its configuration.
	Hidden  bool     `json:"hidden"`
	Changes []Change `json:"changes"`
}

// HasPrevious reports whether Changes is a comparison with another declaration.
func (d Declaration) HasPrevious() bool { return d.Previous != entry.Hash{} }

// Tasks says what its guards do for agents, or "" if they run no tasks.
func (d Declaration) Tasks() string {
	if d.Agents == nil {
		return ""
	}
	tools := explain.Components(d.Tools)
	if d.Hidden {
		tools = "hidden with the configuration, and any may be only asserted"
	}
	return explain.Agents(d.Agents) + ". Tools: " + tools
}

var notProved = []string{
	"That a safeguard works. The log shows only that it ran.",
	"Anything about a component that is only asserted.",
	"Anything at all if the enclave hardware is broken, or an enclave was taken over after it started.",
	"That no traffic went around every guard. Probes bound that share, and only for traffic that the provider cannot tell from them.",
	"That the provider's own traffic is not among the records. Rely on the count of unaccounted requests, and on no ratio.",
	"That later entries change nothing. They can cure an absence, or revoke a guard that ran in this period.",
}

// A Request names what to report on. From is included and Until is not; either may be zero.
type Request struct {
	Service     string
	From, Until time.Time
}

// Make reports on all that the auditor has read, which must be all of the view.
func Make(ctx context.Context, a *audit.Auditor, view audit.View, request Request) (*Report, error) {
	// Nobody could recompute what a damaged copy of the log made of it.
	if len(view.Obstacles) > 0 {
		return nil, fmt.Errorf("%w. %s", ErrUnread, strings.Join(view.Obstacles, " "))
	}
	if view.Checkpoint == nil || view.Checkpoint.Size != a.Size() || a.Size() == 0 {
		return nil, fmt.Errorf("%w: it is empty, or has not been read yet", ErrUnread)
	}
	period, err := a.Period(ctx, view, request.Service, request.From, request.Until)
	if err != nil {
		return nil, err
	}
	p := a.Policy()
	r := &Report{Period: *period, NotProved: notProved, Origin: p.Origin, Head: view.Checkpoint.Head,
		Rules: audit.RulesVersion, PolicyDigest: p.Digest(), Policy: trustOf(p)}
	if held, err := r.Policy.policy(); err != nil || held.Digest() != r.PolicyDigest {
		return nil, errors.Join(errors.New("the policy has something that a report cannot hold"), err)
	}
	return r, cmp.Or(r.addDeclarations(a), r.addIntervals(a), r.addElsewhere(ctx, view))
}

func (r *Report) addDeclarations(a *audit.Auditor) error {
	declared, err := declarationsOf(a, r.Service)
	if err != nil {
		return err
	}
	unused := 0
	for _, listed := range r.Period.Declarations {
		if listed.Instances == 0 && listed.Arose == 0 {
			if unused++; unused > maxUnused {
				r.MoreUnused++
				continue
			}
		}
		body := declared[listed.ID].Body
		d := Declaration{PeriodDeclaration: listed, Window: body.Window, Strict: body.Strict, Models: body.Models,
			Safeguards: body.Safeguards, Unchecked: body.Unchecked, Hidden: body.ConfigHidden}
		components := slices.Concat(body.Models, body.Safeguards)
		if body.Plan != nil {
			components = append(components, body.Plan.Classifier)
		}
		if d.Agents = body.Agents; d.Agents != nil {
			d.Tools = review.Tools(body.Config)
			components = append(append(components, d.Agents.Planner), d.Tools...)
		}
		for _, c := range components {
			if c.Binding == entry.Asserted {
				d.Asserted = append(d.Asserted, c.Name)
			}
		}
		if previous, ok := declared[listed.Previous]; ok {
			d.Changes = declarationChanges(previous.Entry, declared[listed.ID].Entry)
		}
		r.Declarations = append(r.Declarations, d)
	}
	r.Period.Declarations = nil
	return nil
}

func declarationsOf(a *audit.Auditor, service string) (map[entry.Hash]audit.Declared, error) {
	all, err := a.Declarations(service)
	byID := map[entry.Hash]audit.Declared{}
	for _, d := range all {
		byID[d.Entry.ID] = d
	}
	return byID, err
}

// addElsewhere leaves out the checkpoints that agree with the log, so that who saw which makes no difference.
func (r *Report) addElsewhere(ctx context.Context, view audit.View) error {
	for _, c := range view.Elsewhere {
		if c.Size <= r.Head.Size {
			if root, err := view.Tree.RootAt(ctx, c.Size); err != nil {
				return err
			} else if root == c.Root {
				continue
			}
		}
		r.Elsewhere = append(r.Elsewhere, string(c.Note))
	}
	slices.Sort(r.Elsewhere)
	r.Elsewhere = slices.Compact(r.Elsewhere)
	return nil
}

// Request returns what the report is on.
func (r *Report) Request() Request { return Request{r.Service, r.From, r.Until} }

// Digest is the SHA-256 of the report's JSON without white space. Two parties compare reports by it.
func (r *Report) Digest() (entry.Hash, error) {
	data, err := encode(r)
	return sha256.Sum256(data), err
}

func encode(value any, options ...json.Options) ([]byte, error) {
	var out bytes.Buffer
	err := json.MarshalWrite(&out, value, append(options, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))...)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}
