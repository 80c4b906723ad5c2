package report

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/policy"
)

// A trust is a policy as a report holds it: all that its digest covers, and no address. So a report gives away no
// password, and checking one contacts nothing that its author chose.
type trust struct {
	Origin         string                      `json:"origin"`
	Logs           []ranged[string]            `json:"logs"`
	Verifiers      []ranged[entry.PublicKey]   `json:"verifiers,omitempty"`
	Rulers         []ranged[entry.PublicKey]   `json:"rulings,omitempty"`
	Auditors       []ranged[entry.PublicKey]   `json:"auditors,omitempty"`
	PlanVerifiers  []ranged[entry.PublicKey]   `json:"plan_verifiers,omitempty"`
	Grace          string                      `json:"grace"`
	LoggingDelay   string                      `json:"logging_delay"`
	AllowSimulated bool                        `json:"allow_simulated"`
	TestRoots      []entry.Hash                `json:"test_roots,omitempty"`
	Platforms      []ranged[string]            `json:"platforms,omitempty"`
	Chips          map[string][]ranged[string] `json:"chips,omitempty"`
	Floors         []ranged[floor]             `json:"firmware,omitempty"`
	PatchingGrace  string                      `json:"patching_grace"`
	Services       []trustedService            `json:"services"`
}

type trustedService struct {
	Name           string                    `json:"name"`
	Providers      []ranged[entry.PublicKey] `json:"providers"`
	Declarations   []ranged[entry.Hash]      `json:"declarations,omitempty"`
	AnyDeclaration bool                      `json:"any_declaration"`
	Measurements   []ranged[measurement]     `json:"measurements,omitempty"`
	Standalone     []ranged[measurement]     `json:"standalone_measurements,omitempty"`
	Requirements   []ranged[requirement]     `json:"require,omitempty"`
	LossBudget     uint64                    `json:"loss_budget"`
}

type ranged[T any] struct {
	Value T      `json:"value"`
	From  uint64 `json:"from,omitzero"`
	Until uint64 `json:"until,omitzero"`
}

type floor struct {
	Platform      string           `json:"platform"`
	Family        string           `json:"family,omitempty"`
	Versions      map[string]uint8 `json:"versions,omitempty"`
	Statuses      []string         `json:"statuses,omitempty"`
	MinEvaluation int              `json:"min_evaluation,omitzero"`
	Since         time.Time        `json:"since,omitzero"`
}

type measurement struct {
	Release   string            `json:"release"`
	Platform  string            `json:"platform"`
	Registers map[string]string `json:"registers"`
}

type requirement struct {
	MeasuredModels bool              `json:"measured_models"`
	Evaluations    []evaluation      `json:"evaluations,omitempty"`
	LimitUnchecked bool              `json:"limit_unchecked"`
	Unchecked      []string          `json:"unchecked,omitempty"`
	Monitoring     policy.Monitoring `json:"monitoring"`
}

type evaluation struct {
	Name   string `json:"name"`
	Result string `json:"result"`
}

func mapped[A, B any](list []A, convert func(A) B) (out []B) {
	for _, item := range list {
		out = append(out, convert(item))
	}
	return out
}

func same[T any](value T) T { return value }

func embedded[A, B any](list []policy.Ranged[A], convert func(A) B) []ranged[B] {
	return mapped(list, func(r policy.Ranged[A]) ranged[B] { return ranged[B]{convert(r.Value), r.From, r.Until} })
}

func restore[A, B any](list []ranged[A], convert func(A) B) []policy.Ranged[B] {
	return mapped(list, func(r ranged[A]) policy.Ranged[B] {
		return policy.Ranged[B]{Value: convert(r.Value), From: r.From, Until: r.Until}
	})
}

func trustOf(p *policy.Policy) trust {
	t := trust{
		Origin: p.Origin, Logs: embedded(p.Logs, func(l *policy.Log) string { return string(l.Marshal()) }),
		Verifiers: embedded(p.Verifiers, same), Rulers: embedded(p.Rulers, same), Auditors: embedded(p.Auditors, same), PlanVerifiers: embedded(p.PlanVerifiers, same),
		Grace: p.Grace.String(), LoggingDelay: p.LoggingDelay.String(), PatchingGrace: p.PatchingGrace.String(),
		AllowSimulated: p.AllowSimulated, TestRoots: p.TestRoots, Platforms: embedded(p.Platforms, same), Chips: map[string][]ranged[string]{},
		Floors: embedded(p.Floors, func(f policy.Floor) floor {
			f.Since = f.Since.UTC().Truncate(time.Second)
			return floor(f)
		}),
	}
	for platform, chips := range p.Chips {
		t.Chips[platform] = embedded(chips, same)
	}
	spell := func(m policy.Measurement) measurement {
		spelled := measurement{m.Release, m.Platform, map[string]string{}}
		for name, value := range m.Registers {
			spelled.Registers[name] = hex.EncodeToString(value)
		}
		return spelled
	}
	for _, s := range p.Services {
		t.Services = append(t.Services, trustedService{
			Name: s.Name, Providers: embedded(s.Providers, same), Declarations: embedded(s.Declarations, same), AnyDeclaration: s.AnyDeclaration,
			Measurements: embedded(s.Measurements, spell), Standalone: embedded(s.StandaloneMeasurements, spell), LossBudget: s.LossBudget,
			Requirements: embedded(s.Requirements, func(r policy.Requirement) requirement {
				wanted := mapped(r.Evaluations, func(e policy.WantedEvaluation) evaluation { return evaluation(e) })
				return requirement{r.MeasuredModels, wanted, r.LimitUnchecked, r.Unchecked, r.Monitoring}
			}),
		})
	}
	return t
}

func (t trust) policy() (*policy.Policy, error) {
	var problems []error
	duration := func(text string) time.Duration {
		d, err := time.ParseDuration(text)
		problems = append(problems, err)
		return d
	}
	p := &policy.Policy{
		Origin: t.Origin, Logs: restore(t.Logs, func(text string) *policy.Log {
			l, err := policy.ParseLog([]byte(text))
			problems = append(problems, err)
			return l
		}),
		Verifiers: restore(t.Verifiers, same), Rulers: restore(t.Rulers, same), Auditors: restore(t.Auditors, same), PlanVerifiers: restore(t.PlanVerifiers, same),
		Grace: duration(t.Grace), LoggingDelay: duration(t.LoggingDelay), PatchingGrace: duration(t.PatchingGrace),
		AllowSimulated: t.AllowSimulated, TestRoots: t.TestRoots, Platforms: restore(t.Platforms, same), Chips: map[string][]policy.Ranged[string]{},
		Floors: restore(t.Floors, func(f floor) policy.Floor { return policy.Floor(f) }),
	}
	for platform, chips := range t.Chips {
		p.Chips[platform] = restore(chips, same)
	}
	read := func(m measurement) policy.Measurement {
		registers := map[string][]byte{}
		for name, text := range m.Registers {
			value, err := hex.DecodeString(text)
			registers[name], problems = value, append(problems, err)
		}
		return policy.Measurement{Release: m.Release, Platform: m.Platform, Registers: registers}
	}
	for _, s := range t.Services {
		if p.Service(s.Name) != nil {
			problems = append(problems, fmt.Errorf("it repeats the service %q", s.Name))
		}
		problems = append(problems, entry.CheckName(s.Name))
		p.Services = append(p.Services, &policy.Service{
			Name: s.Name, Providers: restore(s.Providers, same), Declarations: restore(s.Declarations, same), AnyDeclaration: s.AnyDeclaration,
			Measurements: restore(s.Measurements, read), StandaloneMeasurements: restore(s.Standalone, read), LossBudget: s.LossBudget,
			Requirements: restore(s.Requirements, func(r requirement) policy.Requirement {
				wanted := mapped(r.Evaluations, func(e evaluation) policy.WantedEvaluation { return policy.WantedEvaluation(e) })
				return policy.Requirement{MeasuredModels: r.MeasuredModels, Evaluations: wanted, LimitUnchecked: r.LimitUnchecked,
					Unchecked: r.Unchecked, Monitoring: r.Monitoring}
			}),
		})
	}
	if len(p.Logs) == 0 || p.Grace <= 0 {
		problems = append(problems, errors.New("it lacks a log or a grace"))
	}
	if err := errors.Join(problems...); err != nil {
		return nil, fmt.Errorf("the report's policy cannot be used: %w", err)
	}
	return p, nil
}

// roleOf returns "provider" or "verifier" if the policy trusts the key as one at an index, and otherwise "".
func (t trust) roleOf(service string, key entry.PublicKey, index uint64) string {
	has := func(list []ranged[entry.PublicKey]) bool {
		return slices.ContainsFunc(list, func(r ranged[entry.PublicKey]) bool {
			return r.Value == key && policy.Ranged[entry.PublicKey](r).Holds(index)
		})
	}
	// A provider that lists itself as a verifier is still the provider.
	switch {
	case slices.ContainsFunc(t.Services, func(s trustedService) bool { return s.Name == service && has(s.Providers) }):
		return "provider"
	case has(t.Verifiers) || has(t.Rulers):
		return "verifier"
	}
	return ""
}
