// Package approval judges enrolments and imported attestations under a policy. The audit and package verify
// share it, so that a user who has read the log accepts no instance that a regulator with the same policy refuses.
// It uses no network and no clock.
//
// Judging has two steps. [Enrolment] settles all that no later entry can change. [Rulings.Approve] and
// [Rulings.Revocation] settle the rest, since a ruling may come at any time and apply to the past.
package approval

import (
	"errors"
	"fmt"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence/claims"
	"github.com/rollcall-log/rollcall/policy"
)

// Freshness is how long after its checkpoint's time an enrolment may be made and logged.
const Freshness = time.Hour

// Logged is an entry and its place in the log.
type Logged struct {
	*entry.Entry
	Index uint64
}

// Service returns the service that a declaration or standalone entry speaks for, or an error if the policy has
// no interest in it.
func Service(p *policy.Policy, name string, e Logged) (*policy.Service, error) {
	s := p.Service(name)
	if s == nil {
		return nil, fmt.Errorf("the policy does not name the service %q", name)
	}
	if !s.HasProvider(e.Signers[0], e.Index) {
		return nil, fmt.Errorf("the %v is signed by key %v, which the policy does not trust for %q at log index %d",
			e.Body.Type(), e.Signers[0], name, e.Index)
	}
	return s, nil
}

// Belongs reports whether the enrolment is the provider's, and not a stranger's that names their declaration.
func Belongs(enrolment, declaration *entry.Entry) bool {
	return enrolment.Body.(*entry.Enrolment).Declaration == declaration.ID &&
		enrolment.Signers[1] == declaration.Body.(*entry.Declaration).EnrolmentKey
}

// An Instance is all that a ruling can be about. The audit saves it as JSON.
type Instance struct {
	ID, Declaration entry.Hash
	Index           uint64 // of the enrolment
	Service         string
	Serial          uint64
	// Platform is what the enrolment says. The rest is set only from authentic evidence that is its own.
	Platform    string
	Measurement map[string][]byte `json:",omitempty"`
	Chip        string
	GPUs        []string `json:",omitempty"`
	Simulated   bool
}

// A Result is what judging found out. After an error it holds what was established by then.
type Result struct {
	Instance
	// Checkpoint is the enrolment's, if it met the policy's quorum.
	Checkpoint *policy.Checkpoint
	// Claims are the enclave's, if its evidence is authentic.
	Claims *claims.Claims
}

// Enrolment judges an enrolment that [Belongs] to a declaration, given the blobs that are in the log before it.
// Whether it is stale, and whether its checkpoint is part of the log, only a reader of the whole log can tell.
func Enrolment(p *policy.Policy, declaration, enrolment Logged, blobs Blobs) (Result, error) {
	declared, body := declaration.Body.(*entry.Declaration), enrolment.Body.(*entry.Enrolment)
	r := Result{Instance: Instance{ID: enrolment.ID, Declaration: declaration.ID, Index: enrolment.Index,
		Service: declared.Service, Serial: declared.Serial, Platform: body.Platform}}
	var err error
	if r.Checkpoint, err = p.OpenAt(body.Checkpoint, enrolment.Index); err != nil {
		return r, fmt.Errorf("the enrolment's checkpoint fails the policy: %w", err)
	}
	if !r.Checkpoint.Covers(declaration.Index) {
		return r, errors.New("the enrolment's checkpoint does not cover its declaration")
	}
	files, err := blobs.Files(declared.Service, body)
	if err != nil {
		return r, err
	}
	if err := r.judgeHardware(p, files, entry.UserData(p.Origin, enrolment.Signers[0], declaration.ID, r.Checkpoint.Head)); err != nil {
		return r, err
	}
	if at := r.Checkpoint.Time; !at.Before(declared.Expiry) {
		return r, fmt.Errorf("the declaration expired at %s, before the enrolment of %s", stamp(declared.Expiry), stamp(at))
	}
	declaredLog, err := policy.ParseLog(declared.LogPolicy)
	if err == nil {
		err = p.Admits(declaredLog, enrolment.Index)
	}
	if err != nil {
		return r, fmt.Errorf("the declared log policy is not acceptable: %w", err)
	}
	return r, Declaration(p, declaration, enrolment.Index)
}

// Stale returns an error if an enrolment's checkpoint is too old for log time at the enrolment's index.
func Stale(c *policy.Checkpoint, logTime time.Time) error {
	if logTime.After(c.Time.Add(Freshness)) {
		return fmt.Errorf("the enrolment is stale: its checkpoint of %s is over an hour older than log time there, %s", stamp(c.Time), stamp(logTime))
	}
	return nil
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
