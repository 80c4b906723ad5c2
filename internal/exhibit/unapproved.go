package exhibit

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/policy"
)

// An instance is unapproved partly for what the log does not hold, and a file can leave anything out: an approval,
// a blob, or the first copy of an entry that was logged twice. So each of these is either ruled out or left open.

// A judgement is on the instance as if its declaration and enrolment had first been logged at given indexes.
type judgement struct {
	// problem is nil if the instance is approved.
	problem error
	// unless says what entry outside the file would cure the problem, and is "" if none could.
	unless string
	// rests lists the entries that show the problem, besides those two.
	rests []uint64
}

func (inst *instance) judge(declaredAt, enrolledAt uint64) judgement {
	declaration, enrolment := inst.declaration, inst.enrolment
	declaration.Index, enrolment.Index = declaredAt, enrolledAt
	judged, problem := approval.Enrolment(inst.policy, declaration, enrolment, inst.blobs)
	if errors.Is(problem, entry.ErrUnsupported) {
		return judgement{problem: problem}
	}
	if r := inst.rulings.Revocation(&judged.Instance); r != nil && r.From <= enrolledAt {
		return judgement{problem: errors.New(r.Describe()), rests: []uint64{r.Index}}
	}
	if problem != nil {
		for _, id := range enrolment.Body.(*entry.Enrolment).Blobs() {
			if inst.blobs[id] == nil && judged.Checkpoint != nil {
				return judgement{problem: problem, unless: fmt.Sprintf("Whether the log has blob %s before the enrolment. The file does not.", id.Short())}
			}
		}
		return judgement{problem: problem}
	}
	for _, e := range inst.entries {
		if at := inst.timeIn(e); at != nil && e.Index < enrolledAt {
			if stale := approval.Stale(judged.Checkpoint, at.Time); stale != nil {
				return judgement{problem: stale, rests: []uint64{e.Index}}
			}
		}
	}
	var j judgement
	if _, j.problem = inst.rulings.Approve(inst.policy.Service(judged.Service), &judged.Instance); j.problem != nil && len(inst.policy.Rulers) > 0 {
		j.problem = fmt.Errorf("%w, nor does a ruling in the file", j.problem)
		j.unless = `Whether a ruling outside the file approves the instance. Your policy lets the keys under "rulings" do that at any time, for the past too.`
	}
	return j
}

// timeIn returns the checkpoint of a nonce that moves log time, and nil for any other entry.
func (inst *instance) timeIn(e approval.Logged) *policy.Checkpoint {
	c := nonceCheckpoint(inst.policy, e)
	if c == nil || !inst.holds(c.Head) {
		return nil
	}
	return c
}

func nonceCheckpoint(p *policy.Policy, e approval.Logged) *policy.Checkpoint {
	nonce, ok := e.Body.(*entry.Nonce)
	if !ok || !p.HasVerifier(e.Signers[0], e.Index) || e.Understood() != nil {
		return nil
	}
	c, _ := p.OpenAt(nonce.Checkpoint, e.Index)
	return c
}

func (inst *instance) revocation() *approval.Ruling {
	judged, _ := approval.Enrolment(inst.policy, inst.declaration, inst.enrolment, inst.blobs)
	return inst.rulings.Revocation(&judged.Instance)
}

func (inst *instance) unapproved() error {
	r := inst.result
	j := inst.judge(inst.declaration.Index, inst.enrolment.Index)
	if errors.Is(j.problem, entry.ErrUnsupported) {
		return j.problem
	}
	revocation := inst.revocation()
	struck, certain := inst.servedAfter(revocation)
	switch {
	case struck != nil && (certain || j.problem == nil):
		j = judgement{problem: fmt.Errorf("%s, and it logged records after that, as at entry %d", revocation.Describe(), struck.Index),
			rests: []uint64{revocation.Index, struck.Index}}
		if !certain {
			r.doubt("Whether the batch at entry %d is only a copy of one that was logged before the revocation took effect.", struck.Index)
		}
	case j.problem == nil:
		return fmt.Errorf("by all that it holds, instance %s is approved", inst.enrolment.ID.Short())
	case j.unless != "":
		r.doubt("%s", j.unless)
	default:
		inst.ruleOutCopies()
	}
	inst.needWitnesses()
	r.Statement = fmt.Sprintf("The provider enrolled %s at entry %d, and it is not approved: %v.", inst.title(), inst.enrolment.Index, j.problem)
	if len(r.Open) > 0 {
		r.Statement = fmt.Sprintf("The provider enrolled %s at entry %d. As far as the file goes, it is not approved: %v.", inst.title(), inst.enrolment.Index, j.problem)
	}
	r.Entries = append(r.Entries, j.rests...)
	r.limit("Whether anybody meant harm. Approval depends on the policy, and another policy may accept the same instance.")
	r.limit("How many requests the instance served. An audit of the log counts them.")
	return nil
}

// servedAfter returns a batch with records from where a revocation takes effect, and whether it cannot be a copy
// of an earlier one.
func (inst *instance) servedAfter(r *approval.Ruling) (struck *approval.Logged, certain bool) {
	for _, e := range inst.batches {
		if b := batchOf(e); r != nil && e.Index >= r.From && len(b.Records) > 0 {
			if struck = &e; inst.lacks(e.ID, inst.earliest(b.Head), r.From) {
				return struck, true
			}
		}
	}
	return struck, false
}

// ruleOutCopies judges the instance at every earlier place where its declaration and enrolment could also stand,
// since an audit goes by the first copy of each.
func (inst *instance) ruleOutCopies() {
	d, e := inst.declaration, inst.enrolment
	var lowest uint64
	if c := innerCheckpoint(inst.policy, e); c != nil {
		lowest = inst.earliest(c.Head)
	}
	changes := boundaries(reflect.ValueOf(inst.policy))
	enrolmentChanges := slices.Clone(changes)
	if r := inst.revocation(); r != nil {
		enrolmentChanges = append(enrolmentChanges, r.From)
	}
	for _, index := range inst.judge(d.Index, e.Index).rests {
		enrolmentChanges = append(enrolmentChanges, index+1)
	}
	for _, declared := range stretches(0, d.Index, changes) {
		if !inst.policy.Service(inst.declared.Service).HasProvider(d.Signers[0], declared.from) || (declared.from != d.Index && inst.lacks(d.ID, declared.from, declared.until)) {
			continue
		}
		for _, enrolled := range stretches(lowest, e.Index, enrolmentChanges) {
			if enrolled.from != e.Index && inst.lacks(e.ID, enrolled.from, enrolled.until) {
				continue
			}
			if j := inst.judge(declared.from, enrolled.from); j.problem != nil && j.unless == "" && !errors.Is(j.problem, entry.ErrUnsupported) {
				continue
			}
			what, at := "enrolment", enrolled
			if enrolled.from == e.Index || inst.judge(d.Index, enrolled.from).problem != nil && declared.from != d.Index {
				what, at = "declaration", declared
			}
			inst.result.doubt("Whether the log has the same %s earlier, among entries %d to %d. The first copy is the one that counts, and there it might pass.",
				what, at.from, at.until-1)
			return
		}
	}
}

// A stretch is the log indexes from one up to another, over which nothing changes how an entry is judged.
type stretch struct{ from, until uint64 }

// stretches cuts the indexes from first to last at each change, and gives the last index a stretch of its own.
func stretches(first, last uint64, changes []uint64) (out []stretch) {
	cuts := slices.Concat(changes, []uint64{last, last + 1})
	slices.Sort(cuts)
	for _, cut := range cuts {
		if cut > first && cut <= last+1 {
			out, first = append(out, stretch{first, cut}), cut
		}
	}
	return out
}

// boundaries returns both ends of every range in a policy. It goes by reflection so that none added later is missed.
func boundaries(v reflect.Value) (ends []uint64) {
	switch v.Kind() {
	case reflect.Pointer:
		return boundaries(v.Elem())
	case reflect.Slice, reflect.Map:
		for _, item := range v.Seq2() {
			ends = append(ends, boundaries(item)...)
		}
	case reflect.Struct:
		if until := v.FieldByName("Until"); until.IsValid() {
			return []uint64{v.FieldByName("From").Uint(), until.Uint()}
		}
		for i := range v.NumField() {
			ends = append(ends, boundaries(v.Field(i))...)
		}
	default:
	}
	return ends
}

func always(key entry.PublicKey) policy.Ranged[entry.PublicKey] {
	return policy.Ranged[entry.PublicKey]{Value: key}
}
