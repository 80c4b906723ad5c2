package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/internal/review"
	"github.com/rollcall-log/rollcall/policy"
)

type revokeFlags struct {
	rulingFlags
	chip, release, instance string
}

func revokeCommand(out *output) *cobra.Command {
	var f revokeFlags
	c := &cobra.Command{
		Use:   "revoke --policy FILE --key FILE (--chip PLATFORM:ID | --release NAME | --measurement FILE | --declaration ID | --instance ID) [--from INDEX]",
		Short: "Strike a chip, measurement, declaration or instance, from a log index on",
		Long: `Signs a revocation into the log. For everyone whose policy lists your key under "rulings", the records that it
touches no longer count as covered. It wins over any approval, and cannot be undone.`,
		Args: arguments(0),
		RunE: func(c *cobra.Command, _ []string) error {
			if err := exactlyOne(c, "chip", "release", "measurement", "declaration", "instance"); err != nil {
				return err
			}
			return f.run(c, out, func(_ *policy.Policy, l *review.Log) (*proposal, error) {
				if !c.Flags().Changed("from") {
					f.from = logIndex(l.Size)
				}
				return f.draft(l)
			})
		},
	}
	f.add(c)
	c.Flags().StringVar(&f.chip, "chip", "", "a chip, as `PLATFORM:ID`")
	c.Flags().StringVar(&f.release, "release", "", "every measurement approved under this `name`")
	c.Flags().StringVar(&f.instance, "instance", "", "an instance's `identity`, or its first 12 digits")
	c.Flags().StringVar(&f.service, "service", "", "revoke it for the service of this `name` alone (default: for all)")
	c.Flags().Var(&f.from, "from", "the first log `index` to strike; 0 strikes all the past too (default: the log's present size)")
	return c
}

func (f *revokeFlags) draft(l *review.Log) (*proposal, error) {
	subjects, err := f.subjects(l)
	if err != nil {
		return nil, err
	}
	d, scope := new(proposal), "every service"
	if f.service != "" {
		scope = fmt.Sprintf("the service %q", f.service)
	}
	for _, subject := range subjects {
		if !slices.ContainsFunc(d.rulings, func(r *entry.Ruling) bool { return r.Subject.Digest() == subject.Digest() }) {
			d.show("Revoke the %v", subject)
			d.rulings = append(d.rulings, &entry.Ruling{Revokes: true, Service: f.service, From: uint64(f.from), Subject: subject})
		}
	}
	d.show("for %s, from log index %d on. The log has %d entries now.", scope, f.from, l.Size)
	if named := l.Named(f.service, subjects); named > 0 {
		d.show("Instances in the log that this names: %d.", named)
	} else {
		d.show("It names no instance in the log so far. Check for a typing mistake, unless it is meant for future ones.")
	}
	if uint64(f.from) > l.Size {
		d.show("Nothing is struck until the log has grown to that index.")
	} else if f.from > 0 {
		d.show("What was logged before that index stays covered; --from 0 would strike it too.")
	}
	if uint64(f.from) > 0 {
		d.show("A guard that is still running then will have a finding for good. To retire one cleanly, have it stopped first.")
	}
	d.show(`It cannot be undone. "rollcall audit" will count the records that it affects.`)
	return d, nil
}

func (f *revokeFlags) subjects(l *review.Log) (subjects []entry.Subject, err error) {
	var measurements []policy.Measurement
	switch {
	case f.chip != "":
		platform, id, ok := strings.Cut(strings.TrimSpace(f.chip), ":")
		if !ok {
			return nil, errors.New("--chip takes the platform and the identifier, such as tdx:811dca2a…")
		}
		chip, err := policy.ParseChip(platform, id)
		return []entry.Subject{chip}, err
	case f.declaration != "":
		e, err := l.Declaration(f.declaration, f.service)
		if err != nil {
			return nil, err
		}
		return []entry.Subject{{Kind: entry.SubjectDeclaration, ID: e.ID}}, nil
	case f.instance != "":
		id, err := l.Instance(f.instance, f.service)
		return []entry.Subject{{Kind: entry.SubjectInstance, ID: id}}, err
	case f.measurement != "":
		measurements, err = policy.LoadMeasurements(f.measurement)
	default:
		measurements = slices.DeleteFunc(l.Releases(f.service), func(m policy.Measurement) bool { return m.Release != f.release })
		if len(measurements) == 0 {
			err = fmt.Errorf("neither the policy nor a ruling approves a release %q; give its measurement with --measurement", f.release)
		}
	}
	for _, m := range measurements {
		subjects = append(subjects, approval.Measurement(m.Platform, m.Registers))
	}
	return subjects, err
}
