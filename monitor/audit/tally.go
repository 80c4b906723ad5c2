package audit

import (
	"fmt"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
)

// A replay follows an instance's tallies in the order in which it signed them, which need not be the log's.
// It rests on two facts about a sound guard: it folds its tickets in order as they end, and each batch carries
// the tally as it stood when the last group became complete.
type replay struct {
	Group     uint64
	Questions int
	Outcomes  []entry.Outcome
	// AllTraffic is true if the plan names no API or model, which records do not show.
	AllTraffic bool
	// Infallible is true if the classifier cannot fail.
	Infallible bool

	// Next is the number of the batch to come. Last is the newest tally, from the batch at LastIndex.
	Next, LastIndex uint64
	Last            entry.Tally
	// Ended has the tickets recorded so far. Covered counts those that Last covers, Waiting those from there to
	// the first one without a record, and Open has the rest.
	Ended            tickets
	Covered, Waiting scoped[uint64]
	Open             scoped[tickets]

	Finding *Finding
}

// scoped is about the records that are certainly in a plan's scope, and those that are certainly not.
type scoped[T any] struct{ In, Out T }

// A tallied is what a replay needs of a batch besides its tickets.
type tallied struct {
	Number  uint64
	Tally   *entry.Tally
	Records scoped[tickets]
}

func newReplay(p *entry.Plan) *replay {
	if p == nil {
		return nil
	}
	return &replay{Group: uint64(p.MinGroup), Questions: len(p.Questions), Outcomes: p.Outcomes,
		AllTraffic: len(p.APIs)+len(p.Models) == 0, Infallible: p.Method == entry.MethodRules, Last: entry.Tally{Yes: make([]uint64, len(p.Questions))}}
}

// extract leaves in doubt what it must: an exchange that was not delivered may have left nothing to classify,
// and any exchange may still fail after it was classified.
func (r *replay) extract(b *entry.Batch) *tallied {
	if r == nil {
		return nil
	}
	t := &tallied{Number: b.Number, Tally: b.Tally}
	for _, rec := range b.Records {
		ticket := TicketRange{rec.Ticket, rec.Ticket}
		switch wanted := len(r.Outcomes) == 0 || slices.Contains(r.Outcomes, rec.Outcome); {
		case rec.Kind != entry.Inference:
		case wanted && r.AllTraffic && (rec.Outcome == entry.Served || rec.Outcome == entry.Flagged):
			t.Records.In = t.Records.In.extend(ticket)
		case !wanted && rec.Outcome != entry.Failed:
			t.Records.Out = t.Records.Out.extend(ticket)
		}
	}
	return t
}

// step takes the next batch that the log has. Every rule holds even if batches before it are missing.
func (r *replay) step(inst *instance, b *savedBatch) {
	if r.Finding != nil {
		return
	}
	r.Next = b.Tallied.Number + 1
	t := b.Tallied.Tally
	if fault := r.checkShape(t); fault != "" {
		r.Finding = inst.falseTally(fault, b.Index)
		return
	}
	if t == nil {
		t = &entry.Tally{Yes: make([]uint64, r.Questions)}
	}
	if t.Through != r.Last.Through || t.Counted != r.Last.Counted || t.Unanswered != r.Last.Unanswered || !slices.Equal(t.Yes, r.Last.Yes) {
		if fault := r.checkAdvance(t); fault != "" {
			r.Finding = inst.falseTally(fault, r.LastIndex, b.Index)
			return
		}
		r.Last = *t
		r.Covered, r.Waiting = scoped[uint64]{r.Covered.In + r.Waiting.In, r.Covered.Out + r.Waiting.Out}, scoped[uint64]{}
	}
	r.LastIndex = b.Index
	r.Open = scoped[tickets]{r.Open.In.union(b.Tallied.Records.In), r.Open.Out.union(b.Tallied.Records.Out)}
	r.Ended = r.Ended.union(b.Tickets)
	r.settle(&r.Covered, r.Last.Through)
	r.settle(&r.Waiting, r.firstOpen())
	if fault := r.checkRecords(); fault != "" {
		r.Finding = inst.falseTally(fault, b.Index)
	}
}

// firstOpen returns the first ticket without a record so far.
func (r *replay) firstOpen() uint64 {
	if len(r.Ended) == 0 || r.Ended[0].First > 0 {
		return 0
	}
	return r.Ended[0].Last + 1
}

// settle turns the open tickets below a limit into counts.
func (r *replay) settle(into *scoped[uint64], limit uint64) {
	rest := scoped[tickets]{r.Open.In.minus(below(limit)), r.Open.Out.minus(below(limit))}
	into.In += r.Open.In.count() - rest.In.count()
	into.Out += r.Open.Out.count() - rest.Out.count()
	r.Open = rest
}

func (r *replay) checkShape(t *entry.Tally) (fault string) {
	switch {
	case t == nil:
	case len(t.Yes) != r.Questions:
		return fmt.Sprintf("a tally of %s, though its plan has %d", plural(uint64(len(t.Yes)), "question"), r.Questions)
	case t.Counted == 0 || t.Counted%r.Group != 0:
		return fmt.Sprintf("a tally of %s, though its plan releases only whole groups of %d", plural(t.Counted, "answer"), r.Group)
	}
	return ""
}

func (r *replay) checkAdvance(t *entry.Tally) (fault string) {
	const backwards = "a tally that goes backwards, or none after it had one"
	last := r.Last
	if t.Through < last.Through || t.Counted < last.Counted || t.Unanswered < last.Unanswered {
		return backwards
	}
	added := t.Counted - last.Counted
	if added == 0 {
		return "a tally that changed without a new group of answers"
	}
	for i, yes := range t.Yes {
		if yes < last.Yes[i] {
			return backwards
		} else if yes-last.Yes[i] > added {
			return "a tally that gained more answers of yes than answers"
		}
	}
	switch {
	case added+t.Unanswered-last.Unanswered > t.Through-last.Through:
		return "a tally that gained more exchanges than tickets"
	case t.Through <= r.firstOpen():
		return fmt.Sprintf("a tally of its first %s, which had all ended by an earlier batch that lacks it", plural(t.Through, "ticket"))
	}
	return ""
}

func (r *replay) checkRecords() (fault string) {
	t := r.Last
	inScope := t.Counted + t.Unanswered
	switch {
	case r.Covered.In > inScope || (r.Infallible && r.Covered.In > t.Counted):
		return fmt.Sprintf("a tally of %s, though its own records show %d in the plan's scope among the tickets covered",
			plural(t.Counted, "answer"), r.Covered.In)
	case r.Covered.Out > t.Through-inScope:
		return fmt.Sprintf("a tally of %s among %s, though its own records put %d of those outside the plan's scope",
			plural(inScope, "exchange"), plural(t.Through, "ticket"), r.Covered.Out)
	case r.Infallible && r.stalled():
		return fmt.Sprintf("a tally that stands still at %s, though its own records show %d more in the plan's scope, and a group is %d",
			plural(t.Counted, "answer"), r.Waiting.In, r.Group)
	}
	return ""
}

// stalled reports whether a whole group has ended since the last tally, which only a failing classifier explains.
func (r *replay) stalled() bool { return r.Waiting.In >= r.Group }

func (inst *instance) falseTally(what string, entries ...uint64) *Finding {
	index := entries[len(entries)-1]
	// Index 0 is no batch's: it stands for the batch before the first.
	entries = slices.DeleteFunc(entries, func(i uint64) bool { return i == 0 })
	slices.Sort(entries)
	return inst.finding(FalseTally, fmt.Sprintf(
		"The key of instance %s signed %s (entry %d). A sound guard never does, so its tallies are left out of the sums.",
		inst.ID.Short(), what, index), entries...)
}

func (inst *instance) checkUnplanned(b *entry.Batch, index uint64) {
	if b.Tally != nil && inst.Unplanned == nil {
		inst.Unplanned = inst.falseTally("a tally, though its declaration has no monitoring plan", index)
	}
}

// followTallies replays the batch, and those that were waiting for it. It stops at the first that is missing.
func (a *Auditor) followTallies(inst *instance, b *entry.Batch, index uint64) error {
	r := inst.Replay
	if r == nil {
		inst.checkUnplanned(b, index)
		return nil
	}
	for r.Finding == nil && r.Next <= inst.Highest.Number {
		var next savedBatch
		if found, err := a.db.load(batchPrefix(inst.ID)+ordered(r.Next), &next); !found || err != nil {
			return err
		}
		r.step(inst, &next)
	}
	return nil
}

// finishTallies replays the batches after one that never came, so that withholding it hides nothing. It changes
// the instance, which must be the report's own copy.
func (a *Auditor) finishTallies(inst *instance) error {
	r := inst.Replay
	if r == nil || r.Finding != nil || inst.Highest == nil || r.Next > inst.Highest.Number {
		return nil
	}
	prefix := batchPrefix(inst.ID)
	return eachFrom(a.db, prefix, prefix+ordered(r.Next), func(b *savedBatch) { r.step(inst, b) })
}

// tallyFinding returns nil after an equivocation, when the batches have no one order.
func (inst *instance) tallyFinding() *Finding {
	switch {
	case inst.Replay == nil:
		return inst.Unplanned
	case inst.Equivocation != nil:
		return nil
	}
	return inst.Replay.Finding
}
