package audit

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
)

// A savedEntry is one that later entries, or the report, need whole.
type savedEntry struct {
	Index uint64
	Leaf  []byte
}

func (s *savedEntry) parse(origin string) (approval.Logged, error) {
	e, err := entry.ParseUnverified(origin, s.Leaf)
	if err != nil {
		return approval.Logged{}, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return approval.Logged{Entry: e, Index: s.Index}, nil
}

// keep saves an entry under key and counts it, unless it is there already.
func (a *Auditor) keep(service string, e approval.Logged, key string, count *uint64) error {
	isNew, err := a.isNew(service, e, key)
	if isNew {
		a.db.save(key, savedEntry{e.Index, e.Leaf})
		*count++
	}
	return err
}

// kept returns the entry saved under key. Its Entry is nil if there is none.
func (a *Auditor) kept(key string) (approval.Logged, error) {
	var saved savedEntry
	if found, err := a.db.load(key, &saved); !found || err != nil {
		return approval.Logged{}, err
	}
	return saved.parse(a.policy.Origin)
}

// allKept returns the entries saved under a prefix, in the log's order.
func (a *Auditor) allKept(prefix string) (entries []approval.Logged, err error) {
	var failure error
	err = each(a.db, prefix, func(saved *savedEntry) {
		e, err := saved.parse(a.policy.Origin)
		entries, failure = append(entries, e), cmp.Or(failure, err)
	})
	slices.SortFunc(entries, func(a, b approval.Logged) int { return cmp.Compare(a.Index, b.Index) })
	return entries, cmp.Or(err, failure)
}

func (a *Auditor) rulings() (approval.Rulings, error) {
	entries, err := a.allKept(rulingPrefix)
	if err != nil {
		return nil, err
	}
	rulings := approval.Rulings{}
	for _, e := range entries {
		rulings.Add(e)
	}
	return rulings, nil
}

// blob goes by the service alone. Who signed it does not matter, since an enrolment pins its bytes.
func (a *Auditor) blob(e approval.Logged, b *entry.Blob) error {
	if a.policy.Service(b.Service) == nil {
		return a.ignore()
	}
	return a.keep(b.Service, e, blobKey(e.ID), &a.state.Entries.Blobs)
}

// ruling only keeps it: rulings are applied when the report is made, since they may reach into the past.
func (a *Auditor) ruling(e approval.Logged, r *entry.Ruling) error {
	if !approval.Counts(a.policy, e) {
		return a.ignore()
	}
	return a.keep(r.Service, e, rulingPrefix+string(e.ID[:]), &a.state.Entries.Rulings)
}

func (a *Auditor) declaration(e approval.Logged, d *entry.Declaration) error {
	if _, err := approval.Service(a.policy, d.Service, e); err != nil {
		return a.ignore()
	}
	return a.keep(d.Service, e, declarationKey(e.ID), &a.state.Entries.Declarations)
}

func (a *Auditor) standalone(e approval.Logged, s *entry.Standalone) error {
	if _, err := approval.Service(a.policy, s.Service, e); err != nil {
		return a.ignore()
	}
	if isNew, err := a.isNew(s.Service, e, seenKey(e.ID)); !isNew {
		return err
	}
	a.db.save(seenKey(e.ID), e.Index)
	if a.state.Standalone == nil {
		a.state.Standalone = map[string]uint64{}
	}
	a.state.Standalone[s.Service]++
	a.state.Entries.Standalone++
	return nil
}
