package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/internal/review"
	"github.com/rollcall-log/rollcall/policy"
)

func approveCommand(out *output) *cobra.Command {
	var f rulingFlags
	c := &cobra.Command{
		Use:   "approve --policy FILE --key FILE (--declaration ID | --measurement FILE)",
		Short: "See what changed in a declaration or release, and approve it in the log",
		Long: `Shows what changed since the last approved declaration or release, asks, and signs the approval into the log.
It then counts for everyone whose policy lists your key under "rulings", and their proofs carry it.`,
		Args: arguments(0),
		RunE: func(c *cobra.Command, _ []string) error {
			if err := exactlyOne(c, "declaration", "measurement"); err != nil {
				return err
			}
			if f.declaration != "" {
				return f.run(c, out, f.draftDeclaration)
			}
			return f.run(c, out, f.draftRelease)
		},
	}
	f.add(c)
	c.Flags().StringVar(&f.service, "service", "", "the service's `name` (default: the policy's only one, or the declaration's)")
	c.Flags().Var(&f.from, "from", "approve only enrolments from this log `index` on (default: all)")
	return c
}

func (f *rulingFlags) draftDeclaration(p *policy.Policy, l *review.Log) (*proposal, error) {
	e, err := l.Declaration(f.declaration, f.service)
	if err != nil {
		return nil, err
	}
	if err := e.Understood(); err != nil {
		return nil, fmt.Errorf("declaration %s cannot be shown in full: %w", e.ID.Short(), err)
	}
	d, declared := new(proposal), e.Body.(*entry.Declaration)
	d.show("Approve declaration %v\nof the service %q: serial %d, at entry %d.", e.ID, declared.Service, declared.Serial, e.Index)
	if l.Approved(e) {
		d.show("Your policy, or a ruling that it trusts, has approved it before.")
	}
	last := l.LastApproved(e)
	if last.Entry != nil {
		d.show("Changes since the last approved one, %s (serial %d):", last.ID.Short(), last.Body.(*entry.Declaration).Serial)
	} else {
		d.show("No other is approved, so this is all of it:")
	}
	d.showChanges(review.EntryChanges(last.Entry, e.Entry))
	if declared.ConfigHidden {
		d.show("Its configuration is hidden: the log does not show what its safeguards check, nor whether that changed.")
	}
	if err := approval.Declaration(p, e, l.Size); err != nil {
		d.show("Approved or not, your policy will refuse its guards: %q.", err)
	}
	declaredLog, err := policy.ParseLog(declared.LogPolicy)
	if err == nil {
		err = p.Admits(declaredLog, l.Size)
	}
	if err != nil {
		d.show("Approved or not, your policy will refuse its guards, because of its log policy: %q.", err)
	}
	f.showReach(d, l)
	return d, d.approve(l, &entry.Ruling{Service: declared.Service, From: uint64(f.from), Subject: entry.Subject{Kind: entry.SubjectDeclaration, ID: e.ID}})
}

func (f *rulingFlags) draftRelease(p *policy.Policy, l *review.Log) (*proposal, error) {
	service, err := pickService(p, f.service)
	if err != nil {
		return nil, err
	}
	measurements, err := policy.LoadMeasurements(f.measurement)
	if err != nil {
		return nil, err
	}
	earlier := slices.DeleteFunc(l.Releases(service.Name), func(m policy.Measurement) bool {
		return l.Revoked(service.Name, approval.Measurement(m.Platform, m.Registers))
	})
	d := new(proposal)
	for _, m := range measurements {
		d.show("Approve the release %q on %s as a guard of the service %q.", m.Release, m.Platform, service.Name)
		since, changes := review.MeasurementChanges(earlier, m)
		if since != "" {
			d.show("Changes since the last approved release there, %q:", since)
		} else {
			d.show("No other is approved on that platform, so this is all of it:")
		}
		d.showChanges(changes)
		if err := d.approve(l, &entry.Ruling{Service: service.Name, From: uint64(f.from), Subject: approval.Measurement(m.Platform, m.Registers), Release: m.Release}); err != nil {
			return nil, err
		}
	}
	f.showReach(d, l)
	d.show("A measurement does not show what the code does. Approve only one that you have rebuilt from its source.")
	return d, nil
}

func (f *rulingFlags) showReach(d *proposal, l *review.Log) {
	if f.from == 0 {
		d.show("The approval holds for every enrolment, past ones too.")
	} else {
		d.show("The approval holds for enrolments from log index %d on. The log has %d entries now.", f.from, l.Size)
	}
}

func (d *proposal) showChanges(lines []string) {
	if len(lines) == 0 {
		d.show("  none")
	}
	for _, line := range lines {
		d.show("  %s", line)
	}
}

func (d *proposal) approve(l *review.Log, r *entry.Ruling) error {
	if l.Revoked(r.Service, r.Subject) {
		return failure(fmt.Errorf("the %v is revoked, and a revocation wins over any approval; the provider needs a new one", r.Subject))
	}
	d.rulings = append(d.rulings, r)
	return nil
}
