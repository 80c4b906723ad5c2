package audit

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

// A Period is the audit of one service over a range of log time, as the end of the prefix shows it.
type Period struct {
	Service string `json:"service"`
	// From is included and Until is not. Without them, the period starts or ends with the log.
	From    time.Time `json:"from,omitzero"`
	Until   time.Time `json:"until,omitzero"`
	Verdict Verdict   `json:"verdict"`
	// Claim reaches to Through, the earlier of Until and T. Both are absent if it says nothing of the period.
	Claim   string    `json:"claim"`
	Through time.Time `json:"through,omitzero"`
	// Reached is false if T is before Until.
	Reached bool `json:"reached"`
	// Unaccounted is Arose plus CarriedOver, which arose before the period. CarriedLost is the part of that from
	// lost instances.
	Unaccounted uint64 `json:"unaccounted"`
	Traffic     `json:",inline"`
	CarriedOver uint64 `json:"carried_over"`
	CarriedLost uint64 `json:"carried_lost"`
	// OverBudget holds Arose alone against LossBudget.
	LossBudget uint64 `json:"loss_budget"`
	OverBudget bool   `json:"over_budget"`
	Simulated  bool   `json:"simulated"`

	Incomplete []string        `json:"incomplete"`
	Findings   []PeriodFinding `json:"findings"`
	// MoreFindings counts those that are not listed. The verdict and the sums include them.
	MoreFindings uint64              `json:"more_findings"`
	Notes        []string            `json:"notes"`
	Instances    Census              `json:"instances"`
	Declarations []PeriodDeclaration `json:"declarations"`

	// The period has the entries from FirstEntry up to, but not including, EndEntry. Epochs counts its roll calls.
	FirstEntry uint64 `json:"first_entry"`
	EndEntry   uint64 `json:"end_entry"`
	Epochs     uint64 `json:"epochs"`
}

// A Census counts the instances that ran in a period, and of those the ones to which something happened in it.
type Census struct {
	Ran        uint64 `json:"ran"`
	Enrolled   uint64 `json:"enrolled"`
	Late       uint64 `json:"late"`
	Gap        uint64 `json:"gap"`
	Lost       uint64 `json:"lost"`
	Unapproved uint64 `json:"unapproved"`
}

// A PeriodDeclaration is one that was logged in a period, or under which an instance ran in it.
type PeriodDeclaration struct {
	ID     entry.Hash `json:"id"`
	Index  uint64     `json:"index"`
	Serial uint64     `json:"serial"`
	Logged time.Time  `json:"logged,omitzero"`
	// Previous is the declaration that was in use before this one came into use, if that was in the period.
	Previous entry.Hash `json:"previous,omitzero"`
	// Instances counts those that ran in the period, approved or not, from FirstUsed to LastUsed.
	Instances uint64    `json:"instances"`
	FirstUsed time.Time `json:"first_used,omitzero"`
	LastUsed  time.Time `json:"last_used,omitzero"`
	// Reviewed is as in [Declaration].
	Reviewed bool `json:"reviewed"`
	Traffic  `json:",inline"`

	// start is the index of its first enrolment among those instances, or its own.
	start    uint64
	approved bool
	body     *entry.Declaration
}

// Period reports on a service between two times, either of which may be zero. Periods that follow each other add up
// to the [Report], and each carries over all that arose before it.
func (a *Auditor) Period(ctx context.Context, view View, service string, from, until time.Time) (*Period, error) {
	trusted := a.policy.Service(service)
	if trusted == nil {
		return nil, fmt.Errorf("the policy has no service %q", service)
	}
	members, cuts, err := a.survey(from, until)
	if err != nil {
		return nil, err
	}
	forks, obstacles, err := a.judgeView(ctx, view)
	if err != nil {
		return nil, err
	}
	buckets, err := a.Traffic(service, []time.Time{from, until})
	if err != nil {
		return nil, err
	}
	b := &periodBuilder{auditor: a, from: cuts[0], until: cuts[1], declarations: map[entry.Hash]*PeriodDeclaration{}, Period: Period{
		Service: service, From: from.UTC(), Until: until.UTC(), Traffic: buckets[0].Traffic, LossBudget: trusted.LossBudget,
		Incomplete: a.incomplete(service, obstacles), Findings: []PeriodFinding{}, Notes: []string{}, Declarations: []PeriodDeclaration{},
	}}
	b.addExtent()
	if err := cmp.Or(b.loadDeclarations(buckets[0]), b.addLogFindings(forks)); err != nil {
		return nil, err
	}
	for _, m := range members {
		if m.Service != service {
			continue
		}
		if err := b.addMember(m); err != nil {
			return nil, err
		}
	}
	b.finish()
	return &b.Period, nil
}
