package audit

import (
	"math"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
)

// An instance is what the audit remembers of one boot of a guard.
type instance struct {
	approval.Instance
	Key      entry.PublicKey
	Window   uint64
	Strict   bool
	Enrolled time.Time `json:",omitzero"`
	// Expires is when its lifetime ends, and LastRecord is log time at its newest record.
	Expires, LastRecord time.Time `json:",omitzero"`
	// Joined and LastSeen are log time at its enrolment and at its newest entry.
	Joined, LastSeen time.Time `json:",omitzero"`
	// Problem says why no ruling could approve the instance, and is "" if one could.
	Problem string

	Recorded tickets
	Outcomes Outcomes
	// Admitted is the greatest count in any batch.
	Admitted uint64
	// LastIndex is where its newest batch is in the log.
	LastIndex uint64
	// Highest is the batch with the highest number, and Final the final one with the lowest.
	Highest, Final *batchPlace

	// Answers ascend in both fields, so the first that reaches an epoch has the least count among its answers.
	Answers []answer
	// Owed is the least count among the answers to the newest due epoch that the instance has answered.
	Owed uint64
	// Answered is the index of that epoch, or of its enrolment.
	Answered uint64
	// Arrears date the owed tickets that have no record.
	Arrears []arrear `json:",omitempty"`
	// LateSpells is true once the store has one of its.
	LateSpells bool `json:",omitzero"`

	// Equivocation and SplitView are the first of their kind: one proves as much as many.
	Equivocation, SplitView  *Finding
	LateAnswers, LateRecords *Late

	// Replay is nil without a monitoring plan, and Unplanned is then the finding about the first tally.
	Replay    *replay  `json:",omitempty"`
	Unplanned *Finding `json:",omitempty"`
}

type batchPlace struct{ Number, Index uint64 }

// An answer counts Admitted tickets for the epoch at index Epoch, and for all before it.
type answer struct{ Epoch, Admitted uint64 }

// everyEpoch is what a final batch answers.
const everyEpoch = math.MaxUint64

func (inst *instance) answer(a answer) {
	if slices.ContainsFunc(inst.Answers, func(o answer) bool { return o.Epoch >= a.Epoch && o.Admitted <= a.Admitted }) {
		return
	}
	inst.Answers = slices.DeleteFunc(inst.Answers, func(o answer) bool { return o.Epoch <= a.Epoch && o.Admitted >= a.Admitted })
	at := slices.IndexFunc(inst.Answers, func(o answer) bool { return o.Epoch > a.Epoch })
	if at < 0 {
		at = len(inst.Answers)
	}
	inst.Answers = slices.Insert(inst.Answers, at, a)
}

// called reports whether the instance has to answer the epoch. One enrolled after it had admitted nothing by
// then, since a guard serves only once its enrolment is in the log.
func (inst *instance) called(due *epoch) bool { return due != nil && inst.Index < due.Index }

// catchUp forgets the answers that do not reach the newest due epoch. It reports whether the instance is lost:
// called, and without an answer.
func (inst *instance) catchUp(due *epoch) (lost bool) {
	if !inst.called(due) {
		return false
	}
	for len(inst.Answers) > 0 {
		inst.owe(inst.Answers[0].Admitted)
		inst.Answered = max(inst.Answered, min(inst.Answers[0].Epoch, due.Index))
		if inst.Answers[0].Epoch >= due.Index {
			return false
		}
		inst.Answers = inst.Answers[1:]
	}
	return true
}

// gap returns the tickets that are owed and have no record.
func (inst *instance) gap() tickets { return below(inst.Owed).minus(inst.Recorded) }

// settled reports whether an honest instance has nothing more to send.
func (inst *instance) settled() bool {
	return inst.Final != nil && inst.Recorded.count() == inst.Admitted
}
