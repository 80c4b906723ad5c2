// Package review gathers from a log what a verifier needs to rule: declarations, instances, and earlier rulings.
package review

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/internal/scan"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

// shortestPrefix is as much of an identity as reports print.
const shortestPrefix = 12

// A Log is what one reading found that the policy has an interest in, in the log's order.
type Log struct {
	Size uint64

	policy       *policy.Policy
	declarations []approval.Logged
	instances    []instance
	blobs        approval.Blobs
	rulings      approval.Rulings
	// releases are the rulings that approve a measurement.
	releases []*entry.Ruling
}

type instance struct{ declaration, enrolment approval.Logged }

func (i instance) service() string { return i.declaration.Body.(*entry.Declaration).Service }

// Read reads the whole log.
func Read(ctx context.Context, p *policy.Policy, source log.Source) (*Log, error) {
	signed, err := log.ReadCheckpoint(ctx, source)
	if err != nil {
		return nil, err
	}
	c, err := p.Open(signed)
	if err != nil {
		return nil, fmt.Errorf("the log's checkpoint fails the policy: %w", err)
	}
	l := &Log{Size: c.Size, policy: p, blobs: approval.Blobs{}, rulings: approval.Rulings{}}
	seen, declared := map[entry.Hash]bool{}, map[entry.Hash]approval.Logged{}
	_, err = scan.Entries(ctx, p.Origin, log.NewTree(source, c.Head), func(e approval.Logged) error {
		if seen[e.ID] {
			return nil
		}
		switch body := e.Body.(type) {
		case *entry.Declaration:
			if _, stranger := approval.Service(p, body.Service, e); stranger == nil {
				l.declarations, declared[e.ID], seen[e.ID] = append(l.declarations, e), e, true
			}
		case *entry.Enrolment:
			if d := declared[body.Declaration]; d.Entry != nil && approval.Belongs(e.Entry, d.Entry) {
				l.instances, seen[e.ID] = append(l.instances, instance{d, e}), true
			}
		case *entry.Blob:
			if p.Service(body.Service) != nil {
				l.blobs[e.ID] = body
			}
		case *entry.Ruling:
			if approval.Counts(p, e) && e.Understood() == nil {
				l.rulings.Add(e)
				if body.Release != "" {
					l.releases, seen[e.ID] = append(l.releases, body), true
				}
			}
		}
		return nil
	}, entry.TypeDeclaration, entry.TypeEnrolment, entry.TypeBlob, entry.TypeRuling)
	if err != nil {
		return nil, err
	}
	return l, nil
}

// Declaration finds one by its identity or the start of that. "latest" finds the newest of a service.
func (l *Log) Declaration(name, service string) (approval.Logged, error) {
	var candidates []approval.Logged
	for _, e := range l.declarations {
		if service == "" || e.Body.(*entry.Declaration).Service == service {
			candidates = append(candidates, e)
		}
	}
	if !strings.EqualFold(name, "latest") {
		return byPrefix(candidates, func(e approval.Logged) entry.Hash { return e.ID }, "declaration", name)
	}
	switch {
	case service == "" && len(l.policy.Services) > 1:
		return approval.Logged{}, fmt.Errorf(`"latest" needs --service, since the policy has %d`, len(l.policy.Services))
	case candidates == nil:
		return approval.Logged{}, errors.New("the log has no declaration by a provider of the policy")
	}
	return candidates[len(candidates)-1], nil
}

// Instance finds one by its identity or the start of that. A service of "" stands for all.
func (l *Log) Instance(name, service string) (entry.Hash, error) {
	found, err := byPrefix(l.instances, func(i instance) entry.Hash { return i.enrolment.ID }, "instance", name)
	if err != nil {
		return entry.Hash{}, err
	}
	if service != "" && found.service() != service {
		err = fmt.Errorf("instance %s is of the service %q, not of %q", found.enrolment.ID.Short(), found.service(), service)
	}
	return found.enrolment.ID, err
}

// Named counts the instances that any of the subjects names. A service of "" stands for all.
func (l *Log) Named(service string, subjects []entry.Subject) (n int) {
	wanted := map[entry.Hash]bool{}
	for _, s := range subjects {
		wanted[s.Digest()] = true
	}
	for _, i := range l.instances {
		// What the policy makes of the instance does not matter here, only what its evidence shows.
		judged, _ := approval.Enrolment(l.policy, i.declaration, i.enrolment, l.blobs)
		if (service == "" || i.service() == service) && slices.ContainsFunc(judged.Subjects(), func(s entry.Subject) bool { return wanted[s.Digest()] }) {
			n++
		}
	}
	return n
}

func byPrefix[T any](candidates []T, id func(T) entry.Hash, kind, prefix string) (none T, err error) {
	prefix = strings.ToLower(strings.TrimSpace(prefix))
	if len(prefix) < shortestPrefix {
		return none, fmt.Errorf("name the %s by at least the first %d digits of its identity", kind, shortestPrefix)
	}
	found := slices.DeleteFunc(slices.Clone(candidates), func(c T) bool { return !strings.HasPrefix(id(c).String(), prefix) })
	switch len(found) {
	case 0:
		return none, fmt.Errorf(`the log has no %s %.64q of the policy's services; "rollcall audit --json" lists them`, kind, prefix)
	case 1:
		return found[0], nil
	}
	return none, fmt.Errorf("%d of the log's %ss start with %s; give the whole identity", len(found), kind, prefix)
}

// Revoked reports whether a revocation would win over an approval of the subject.
func (l *Log) Revoked(service string, subject entry.Subject) bool {
	return l.rulings.Has(true, service, subject)
}

// Approved reports whether the policy or a ruling names the declaration as approved.
func (l *Log) Approved(e approval.Logged) bool {
	service := e.Body.(*entry.Declaration).Service
	return l.rulings.Has(false, service, entry.Subject{Kind: entry.SubjectDeclaration, ID: e.ID}) ||
		slices.ContainsFunc(l.policy.Service(service).Declarations, func(r policy.Ranged[entry.Hash]) bool { return r.Value == e.ID })
}

// LastApproved returns the service's newest declaration, other than e, that is approved and not revoked.
// Its Entry is nil if there is none.
func (l *Log) LastApproved(e approval.Logged) approval.Logged {
	service := e.Body.(*entry.Declaration).Service
	for _, d := range slices.Backward(l.declarations) {
		if d.ID != e.ID && d.Body.(*entry.Declaration).Service == service && l.Approved(d) &&
			!l.Revoked(service, entry.Subject{Kind: entry.SubjectDeclaration, ID: d.ID}) {
			return d
		}
	}
	return approval.Logged{}
}

// Releases returns the measurements that the policy lists, and then those that rulings approved. A service of ""
// stands for all.
func (l *Log) Releases(service string) (releases []policy.Measurement) {
	for _, s := range l.policy.Services {
		for _, m := range s.Measurements {
			if service == "" || s.Name == service {
				releases = append(releases, m.Value)
			}
		}
	}
	for _, r := range l.releases {
		if service == "" || r.Service == service {
			releases = append(releases, policy.Measurement{Release: r.Release, Platform: r.Subject.Platform, Registers: r.Subject.Registers})
		}
	}
	return releases
}
