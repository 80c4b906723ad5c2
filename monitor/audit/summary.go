package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence/nvidia"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/policy"
)

// A View is the log as the auditor was shown it.
type View struct {
	// Checkpoint and Tree are nil if the log showed no checkpoint with its signature.
	Checkpoint *policy.Checkpoint
	Tree       Tree
	// Elsewhere are checkpoints with the log's signature that were seen by other routes.
	Elsewhere []*policy.Checkpoint
	// Obstacles are sentences that say why not all of a witnessed log could be read.
	Obstacles []string
	// PerEpoch asks for [Report.Epochs] and [Report.Counts].
	PerEpoch bool
}

// Report sums up the entries audited so far. It does not change the audit.
func (a *Auditor) Report(ctx context.Context, view View) (*Report, error) {
	if a.failure != nil {
		return nil, a.failure
	}
	clock := a.state.Clock
	r := &Report{Verdict: Complete, Origin: a.policy.Origin, Rules: RulesVersion, Policy: a.state.Policy,
		Entries: a.state.Entries, PendingEpochs: len(clock.Pending), Findings: []Finding{}, Late: []Late{}}
	if view.Checkpoint != nil {
		r.Head = view.Checkpoint.Head
	}
	forks, obstacles, err := a.judgeView(ctx, view)
	if err != nil {
		return nil, err
	}
	for _, f := range slices.Concat(forks, a.state.Invalid) {
		r.Findings = append(r.Findings, a.againstLog(f))
	}
	if clock.Due != nil {
		r.Through, r.DueEpoch = new(clock.Due.Time), new(clock.Due.Index)
	}
	if err := a.addServices(r, obstacles); err != nil {
		return nil, err
	}
	if !view.PerEpoch {
		return r, nil
	}
	if err := each(a.db, epochPrefix, func(e *savedEpoch) { r.Epochs = append(r.Epochs, e.Epoch) }); err != nil {
		return nil, err
	}
	return r, a.addCounts(r)
}

// judgeView returns every split view that blames the log, and why no service can be complete.
func (a *Auditor) judgeView(ctx context.Context, view View) (forks []Finding, obstacles []string, err error) {
	forks, unchecked := compareViews(ctx, view)
	obstacles = slices.Concat(view.Obstacles, unchecked)
	if len(view.Obstacles) == 0 {
		var size uint64
		if view.Checkpoint != nil {
			size = view.Checkpoint.Size
		}
		if view.Checkpoint == nil || a.Size() != size {
			obstacles = append(obstacles, fmt.Sprintf("The audit read %d of the log's %d entries.", a.Size(), size))
		}
		if a.state.Clock.Due == nil {
			obstacles = append(obstacles, fmt.Sprintf("No roll call is due yet. The log has %s from the policy's verifiers; "+
				"one falls due when later ones show that its grace of %v has passed, so keep publishing nonces.",
				plural(uint64(len(a.state.Clock.Pending)), "nonce"), a.policy.Grace))
		}
	}
	return slices.Concat(forks, a.state.Forks), obstacles, ctx.Err()
}

func (a *Auditor) againstLog(f Finding) Finding {
	f.Class, f.Log = Proof, a.policy.Origin
	return f
}

// incomplete adds the entries that could not be judged to the obstacles.
func (a *Auditor) incomplete(service string, obstacles []string) []string {
	reasons := append([]string{}, obstacles...)
	for _, scope := range []string{"", service} {
		if reason := a.state.Unknown[scope]; reason != "" {
			reasons = append(reasons, reason)
		}
	}
	return reasons
}

func (a *Auditor) addServices(r *Report, obstacles []string) error {
	declarations, err := a.allKept(declarationPrefix)
	if err != nil {
		return err
	}
	rulings, err := a.rulings()
	if err != nil {
		return err
	}
	// They are read whole only one at a time, since a log may have had very many.
	type enrolled struct {
		ID    entry.Hash
		Index uint64
	}
	var instances []enrolled
	if err := each(a.db, instancePrefix, func(e *enrolled) { instances = append(instances, *e) }); err != nil {
		return err
	}
	slices.SortFunc(instances, func(a, b enrolled) int { return cmp.Compare(a.Index, b.Index) })

	builders := map[string]*serviceBuilder{}
	for _, s := range a.policy.Services {
		builders[s.Name] = a.newServiceBuilder(s, r, obstacles)
	}
	for _, e := range declarations {
		d := e.Body.(*entry.Declaration)
		builders[d.Service].addDeclaration(e, d)
	}
	for _, e := range instances {
		inst, err := a.savedInstance(e.ID)
		if err != nil {
			return err
		}
		st, err := a.standing(inst, rulings)
		if err != nil {
			return err
		}
		builders[inst.Service].addInstance(inst, st)
	}
	order := []Verdict{Violated, Incomplete, Unaccounted, Complete}
	for _, trusted := range a.policy.Services {
		s := builders[trusted.Name].finish()
		r.Services = append(r.Services, s)
		r.Verdict = order[min(slices.Index(order, r.Verdict), slices.Index(order, s.Verdict))]
		r.Records += s.Records
		r.Unaccounted = sum(r.Unaccounted, s.Unaccounted)
		r.Simulated = r.Simulated || s.Simulated
	}
	return nil
}

type serviceBuilder struct {
	Service
	auditor *Auditor
	report  *Report
	// declared runs parallel to Service.Declarations, and position finds a place in both.
	declared []*entry.Declaration
	position map[entry.Hash]int
}

func (a *Auditor) newServiceBuilder(s *policy.Service, r *Report, obstacles []string) *serviceBuilder {
	return &serviceBuilder{auditor: a, report: r, position: map[entry.Hash]int{}, Service: Service{
		Name: s.Name, LossBudget: s.LossBudget, Through: r.Through, Standalone: a.state.Standalone[s.Name],
		Incomplete: a.incomplete(s.Name, obstacles), Notes: []string{}, Declarations: []Declaration{}, Plans: []Plan{},
		Platforms: []Platform{}, Instances: []Instance{},
	}}
}

func (b *serviceBuilder) addDeclaration(e approval.Logged, d *entry.Declaration) {
	b.position[e.ID] = len(b.declared)
	b.declared = append(b.declared, d)
	b.Declarations = append(b.Declarations, Declaration{ID: e.ID, Index: e.Index, Serial: d.Serial, Window: d.Window,
		Strict: d.Strict, Agents: d.Agents, Models: append([]entry.Component{}, d.Models...), Safeguards: append([]entry.Component{}, d.Safeguards...)})
	b.addStatements(&b.Declarations[b.position[e.ID]], e)
}

func (b *serviceBuilder) addInstance(inst *instance, st standing) {
	b.Instances = append(b.Instances, Instance{ID: inst.ID, Index: inst.Index, Declaration: inst.Declaration, Enrolled: inst.Enrolled,
		Platform: inst.Platform, Chip: inst.Chip, GPUs: inst.GPUs, Release: st.Release, Simulated: inst.Simulated, Status: st.status,
		Admitted: inst.Admitted, Records: inst.Outcomes.Total(), Outcomes: inst.Outcomes, Unaccounted: st.unaccounted()})
	b.UnapprovedRecords += st.uncovered
	b.addToPlatform(inst.Platform, []string{inst.Chip}, st)
	if len(inst.GPUs) > 0 {
		b.addToPlatform(nvidia.Platform, inst.GPUs, st)
	}
	for _, f := range st.findings(inst) {
		b.report.Findings = append(b.report.Findings, *f)
	}
	if st.counts() {
		b.addCovered(inst, st)
	}
}

// addCovered counts an approved instance, or what a revoked one logged while it was approved.
func (b *serviceBuilder) addCovered(inst *instance, st standing) {
	d := &b.Declarations[b.position[inst.Declaration]]
	d.Reviewed = st.Reviewed && (d.Reviewed || d.Instances == 0)
	d.Instances++
	d.Records += st.covered.Total()
	d.Outcomes.add(st.covered)
	d.Unaccounted = sum(d.Unaccounted, st.unaccounted())
	b.addTally(d, inst, st)
	b.Simulated = b.Simulated || inst.Simulated
	b.Notes = append(b.Notes, inst.lifetimeNotes(b.declared[b.position[inst.Declaration]])...)
	for _, late := range []*Late{inst.LateAnswers, inst.LateRecords} {
		if late != nil {
			b.report.Late = append(b.report.Late, *late)
		}
	}
}

func (b *serviceBuilder) finish() Service {
	for i, d := range b.Declarations {
		b.Records += d.Records
		b.Outcomes.add(d.Outcomes)
		b.Unaccounted = sum(b.Unaccounted, d.Unaccounted)
		if d.Instances > 0 {
			b.Notes = append(b.Notes, b.auditor.declarationNotes(d.ID, b.declared[i], d.Reviewed)...)
		}
	}
	b.Notes = append(b.Notes, b.auditor.generalNotes(slices.ContainsFunc(b.Instances, func(inst Instance) bool { return len(inst.GPUs) > 0 }))...)
	proven := func(f Finding) bool { return f.Class == Proof && (f.Service == "" || f.Service == b.Name) }
	b.Verdict = verdictOf(slices.ContainsFunc(b.report.Findings, proven), b.Incomplete, b.Unaccounted)
	b.Claim = b.claim()
	return b.Service
}

func verdictOf(proven bool, incomplete []string, unaccounted uint64) Verdict {
	switch {
	case proven:
		return Violated
	case len(incomplete) > 0:
		return Incomplete
	case unaccounted > 0:
		return Unaccounted
	}
	return Complete
}

// claim leads with the absolute count, since a provider can pad any ratio with traffic of its own.
func (s *Service) claim() string {
	if s.Through == nil {
		return ""
	}
	if len(s.Instances) == 0 {
		return "No guard has enrolled under a provider key of the policy, so none of this service's traffic is covered. Check the key and the service's name."
	}
	return claimOf(*s.Through, s.Unaccounted, "", s.Simulated)
}

// claimOf adds split, which says when they arose, to a sentence about unaccounted requests.
func claimOf(through time.Time, unaccounted uint64, split string, simulated bool) string {
	claim := "Of the requests that approved guards admitted before " + moment(through)
	switch unaccounted {
	case 0:
		claim += ", every one has a record in the log."
	case 1:
		claim += ", at most 1 has no record in the log, and the provider could choose which" + split + "."
	default:
		claim += fmt.Sprintf(", at most %d have no record in the log, and the provider could choose which%s.", unaccounted, split)
	}
	if simulated {
		claim += " (SIMULATED evidence)"
	}
	return claim
}

func moment(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }
