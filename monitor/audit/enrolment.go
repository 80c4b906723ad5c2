package audit

import (
	"cmp"
	"errors"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
)

func (a *Auditor) enrolment(log prefix, e approval.Logged, body *entry.Enrolment) error {
	declaration, err := a.kept(declarationKey(body.Declaration))
	if err != nil {
		return err
	}
	if declaration.Entry == nil || !approval.Belongs(e.Entry, declaration.Entry) {
		return a.ignore()
	}
	declared := declaration.Body.(*entry.Declaration)
	if isNew, err := a.isNew(declared.Service, e, instanceKey(e.ID)); !isNew {
		return err
	}
	blobs := approval.Blobs{}
	for _, id := range body.Blobs() {
		if blob, err := a.kept(blobKey(id)); err != nil {
			return err
		} else if blob.Entry != nil {
			blobs[id] = blob.Body.(*entry.Blob)
		}
	}

	result, problem := approval.Enrolment(a.policy, declaration, e, blobs)
	if errors.Is(problem, entry.ErrUnsupported) {
		a.unknown(declared.Service, e.Index, problem)
		return nil
	}
	inst := &instance{Instance: result.Instance, Key: e.Signers[0], Window: uint64(declared.Window), Strict: declared.Strict,
		Replay: newReplay(declared.Plan), Answered: e.Index, Joined: a.state.Clock.Now, LastSeen: a.state.Clock.Now}
	if c := result.Checkpoint; c != nil {
		inst.Enrolled, inst.Expires = c.Time, c.Time.Add(declared.Lifetime)
		if _, err := a.checkPrefix(log, e, c); err != nil {
			return err
		}
		problem = cmp.Or(problem, approval.Stale(c, a.state.Clock.Now))
	}
	if problem != nil {
		inst.Problem = strings.ToValidUTF8(problem.Error(), "?") // It may quote hostile evidence.
	}
	a.db.save(instanceKey(e.ID), inst)
	a.roster.touch(e.ID)
	a.state.Entries.Enrolments++
	return nil
}
