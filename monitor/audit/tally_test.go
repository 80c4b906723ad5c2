package audit_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

func (f *fixture) declare(edit func(*entry.Declaration)) {
	d := f.provider.Declaration(f.Log)
	d.Serial = f.Head().Size + 1
	edit(d)
	f.declaration = f.Add(d, f.provider.Key)
}

func (f *fixture) declarePlan(edits ...func(*entry.Plan)) {
	f.declare(func(d *entry.Declaration) { d.Plan = f.provider.Plan(edits...) })
}

func tally(through, counted, unanswered uint64, yes ...uint64) *entry.Tally {
	return &entry.Tally{Through: through, Counted: counted, Unanswered: unanswered, Yes: yes}
}

// A step is a batch that records the next tickets: s for served, b for blocked, f for failed.
type step struct {
	outcomes string
	tally    *entry.Tally
}

// run enrols an instance, and returns its batches, signed and not yet logged. The last is final.
func (f *fixture) run(steps ...step) (leaves [][]byte) {
	inst, total, ticket := f.enrol(), 0, uint64(0)
	for _, s := range steps {
		total += len(s.outcomes)
	}
	for i, s := range steps {
		b := inst.Batch(f.Log, uint64(total))
		b.Tally, b.Final = s.tally, i == len(steps)-1
		for _, letter := range s.outcomes {
			outcome := map[rune]entry.Outcome{'s': entry.Served, 'b': entry.Blocked, 'f': entry.Failed}[letter]
			b.Records = append(b.Records, entry.Record{Ticket: ticket, Kind: entry.Inference, Outcome: outcome})
			ticket++
		}
		leaves = append(leaves, testkit.Sign(b, inst.Key).Leaf)
	}
	return leaves
}

func (f *fixture) logAll(leaves [][]byte) {
	for _, leaf := range leaves {
		f.Append(leaf)
	}
	f.call()
	f.fallDue()
}

var (
	byRules     = func(*entry.Plan) {}
	byChat      = func(p *entry.Plan) { p.Method = entry.MethodChat }
	oneAPI      = func(p *entry.Plan) { p.APIs = []string{"openai-chat"} }
	oneModel    = func(p *entry.Plan) { p.Models = []string{"model"} }
	onlyBlocked = func(p *entry.Plan) { p.Outcomes = []entry.Outcome{entry.Blocked} }
)

func TestTallyRules(t *testing.T) {
	first := step{"ss", tally(2, 2, 0, 1, 0)}
	for name, c := range map[string]struct {
		plan  func(*entry.Plan)
		steps []step
		says  string
	}{
		"in step":                  {byRules, []step{{"s", nil}, {"ss", first.tally}, {"", first.tally}, {"sss", tally(6, 6, 0, 5, 0)}}, ""},
		"ahead of its records":     {byRules, []step{{"s", tally(4, 4, 0, 0, 0)}, {"sss", tally(4, 4, 0, 0, 0)}}, ""},
		"nothing to classify":      {byRules, []step{{"fbfbs", nil}}, ""},
		"other APIs":               {oneAPI, []step{{"ssss", nil}, {"ss", tally(6, 2, 0, 0, 0)}}, ""},
		"other models":             {oneModel, []step{{"ssss", nil}}, ""},
		"other outcomes":           {onlyBlocked, []step{{"sssb", nil}, {"sb", tally(6, 2, 0, 0, 0)}}, ""},
		"failed once classified":   {onlyBlocked, []step{{"fb", first.tally}}, ""},
		"a classifier that failed": {byChat, []step{{"ssss", nil}, {"s", tally(5, 2, 3, 0, 0)}}, ""},

		"no plan":                  {nil, []step{first}, "no monitoring plan"},
		"too few questions":        {byRules, []step{{"ss", tally(2, 2, 0, 1)}}, "1 question"},
		"too many questions":       {byRules, []step{{"ss", tally(2, 2, 0, 1, 0, 0)}}, "3 questions"},
		"part of a group":          {byRules, []step{first, {"s", tally(3, 3, 0, 1, 0)}}, "whole groups"},
		"an empty group":           {byChat, []step{{"s", tally(1, 0, 1, 0, 0)}}, "whole groups"},
		"fewer answers":            {byRules, []step{{"ssss", tally(4, 4, 0, 1, 0)}, {"", tally(4, 2, 0, 1, 0)}}, "backwards"},
		"fewer tickets":            {oneAPI, []step{{"s", tally(6, 2, 0, 0, 0)}, {"sssss", tally(5, 4, 0, 0, 0)}}, "backwards"},
		"fewer failures":           {byChat, []step{{"sss", tally(3, 2, 1, 0, 0)}, {"sss", tally(6, 6, 0, 0, 0)}}, "backwards"},
		"a yes taken back":         {byRules, []step{first, {"ss", tally(4, 4, 0, 0, 0)}}, "backwards"},
		"withdrawn":                {byRules, []step{first, {"", nil}}, "backwards"},
		"a single answer leaked":   {byRules, []step{first, {"s", tally(2, 2, 0, 1, 1)}}, "without a new group"},
		"a single ticket leaked":   {oneAPI, []step{first, {"s", tally(3, 2, 0, 1, 0)}}, "without a new group"},
		"too many of yes":          {byRules, []step{first, {"ss", tally(4, 4, 0, 1, 3)}}, "more answers of yes"},
		"too few new tickets":      {oneAPI, []step{{"sss", tally(3, 2, 0, 0, 0)}, {"s", tally(4, 4, 0, 0, 0)}}, "more exchanges than tickets"},
		"held back":                {oneAPI, []step{{"ss", nil}, {"", first.tally}}, "had all ended"},
		"exchanges left out":       {byChat, []step{{"s", nil}, {"sss", tally(4, 2, 1, 0, 0)}}, "show 4 in the plan's scope"},
		"left out, and then shown": {byChat, []step{{"s", tally(3, 2, 0, 0, 0)}, {"ss", tally(3, 2, 0, 0, 0)}}, "show 3 in the plan's scope"},
		"rules said to fail":       {byRules, []step{{"sss", tally(3, 2, 1, 0, 0)}}, "show 3 in the plan's scope"},
		"beyond its scope":         {onlyBlocked, []step{{"s", nil}, {"b", first.tally}}, "outside the plan's scope"},
		"never begun":              {byRules, []step{{"s", nil}, {"bs", nil}}, "stands still"},
		"stalled":                  {byRules, []step{first, {"s", first.tally}, {"s", first.tally}}, "stands still"},
	} {
		// The host chooses the order of batches, and can withhold an empty one at no cost.
		for order, arrange := range map[string]func([][]byte) [][]byte{
			"in order": func(leaves [][]byte) [][]byte { return leaves },
			"reversed": func(leaves [][]byte) [][]byte { slices.Reverse(leaves); return leaves },
			"repeated": func(leaves [][]byte) [][]byte { return slices.Concat(leaves[1:], leaves) },
			"withheld": func(leaves [][]byte) [][]byte { return leaves[1:] },
		} {
			t.Run(name+"/"+order, func(t *testing.T) {
				f := newFixture(t)
				if c.plan != nil {
					f.declarePlan(c.plan)
				}
				f.logAll(arrange(f.run(append([]step{{}}, c.steps...)...)))
				if c.says == "" {
					r := f.expect(audit.Complete, 0)
					if last := c.steps[len(c.steps)-1].tally; last != nil {
						p := r.Services[0].Plans[0]
						same(t, "sums", tally(p.Covered, p.Counted, p.Unanswered, p.Yes...), last)
					}
					return
				}
				r := f.expect(audit.Violated, 0, audit.FalseTally)
				mentions(t, c.says, r.Findings[0].Message)
				for _, p := range r.Services[0].Plans {
					same(t, "what is counted", p.Covered+p.Counted, 0)
				}
			})
		}
	}
}

func TestAnOpenTicketHoldsTheTallyBack(t *testing.T) {
	f := newFixture(t)
	f.declarePlan()
	inst := f.enrol()
	f.send(inst, 5, 1, 2, 3, 4)
	last := inst.Batch(f.Log, 5, 0)
	last.Tally, last.Final = tally(4, 4, 0, 0, 0), true
	f.logAll([][]byte{testkit.Sign(last, inst.Key).Leaf})
	f.expect(audit.Complete, 0)
}

func TestAFailingClassifierIsNoted(t *testing.T) {
	f := newFixture(t)
	f.declarePlan(byChat)
	f.logAll(f.run(step{"s", nil}))
	before := f.expect(audit.Complete, 0).Services[0].Notes
	f.logAll(f.run(step{"sss", nil}))
	after := f.expect(audit.Complete, 0).Services[0].Notes
	same(t, "further notes", len(after)-len(before), 1)
	mentions(t, "has stalled: 3 exchanges", after...)
}

func TestPlansAreSummedOverInstancesAndDeclarations(t *testing.T) {
	f := newFixture(t)
	f.policy.PlanVerifiers = []policy.Ranged[entry.PublicKey]{{Value: testkit.Verifier.Public}}
	f.declarePlan(byChat)
	f.logAll(f.run(step{"sss", tally(2, 2, 0, 1, 0)}))
	f.declarePlan(byChat)
	f.logAll(f.run(step{"fsssss", tally(6, 4, 1, 2, 4)}))
	f.policy.PlanVerifiers[0].Until = f.Head().Size
	f.declarePlan()
	f.logAll(f.run(step{"s", nil}))
	chat, rules := f.provider.Plan(byChat), f.provider.Plan()
	s := f.expect(audit.Complete, 0).Services[0]
	same(t, "plans", s.Plans, []audit.Plan{
		{Digest: chat.Digest(), Terms: *chat, Trusted: true, Instances: 2, Tickets: 9, Covered: 8, Counted: 6, Unanswered: 1, Yes: []uint64{3, 4}},
		{Digest: rules.Digest(), Terms: *rules, Instances: 1, Tickets: 1, Yes: []uint64{0, 0}},
	})
	same(t, "the last declaration's", s.Declarations[3].Plan, rules.Digest())
}

func TestTalliesUnderARevokedKeyAreNotCounted(t *testing.T) {
	s := newSite(t)
	s.declarePlan()
	leaves := s.run(step{"ss", tally(2, 2, 0, 1, 0)}, step{"ss", tally(4, 4, 0, 3, 0)})
	s.Append(leaves[0])
	s.Add(&entry.Ruling{Revokes: true, From: s.Head().Size, Subject: entry.Subject{Kind: entry.SubjectDeclaration, ID: s.declaration.ID}}, ruler)
	s.logAll(leaves[1:])
	p := s.expect(audit.Violated, 0, audit.Unapproved).Services[0].Plans[0]
	same(t, "sums", tally(p.Covered, p.Counted, p.Unanswered, p.Yes...), tally(2, 2, 0, 1, 0))
}

// soundRun returns the batches of a guard that ends its tickets in any order, and sends their records when it likes.
func (f *fixture) soundRun(random *rand.Rand, plan *entry.Plan) (leaves [][]byte, released *entry.Tally) {
	const total = 24
	inst, running := f.enrol(), entry.Tally{Yes: []uint64{0, 0}}
	open, ended, waiting := make([]uint64, total), map[uint64]entry.Outcome{}, []entry.Record{}
	for i := range open {
		open[i] = uint64(i)
	}
	for len(open)+len(waiting) > 0 {
		if len(open) > 0 && random.IntN(3) > 0 {
			at := random.IntN(min(len(open), 3))
			record := entry.Record{Ticket: open[at], Kind: entry.Inference, Outcome: entry.Served + entry.Outcome(random.IntN(5))}
			open, waiting, ended[record.Ticket] = slices.Delete(open, at, at+1), append(waiting, record), record.Outcome
		} else {
			n := random.IntN(len(waiting) + 1)
			b := inst.Batch(f.Log, total)
			b.Records = slices.SortedFunc(slices.Values(waiting[:n]), func(a, b entry.Record) int { return cmp.Compare(a.Ticket, b.Ticket) })
			waiting = waiting[n:]
			b.Tally, b.Final = released, len(open)+len(waiting) == 0
			leaves = append(leaves, testkit.Sign(b, inst.Key).Leaf)
		}
		for outcome := ended[running.Through]; outcome != 0; outcome = ended[running.Through] {
			running.Through++
			api := []string{"openai-chat", "anthropic-messages"}[random.IntN(2)]
			nothingToRead := outcome != entry.Served && outcome != entry.Flagged && random.IntN(2) == 0
			switch {
			case nothingToRead || !plan.Covers(api, "model", outcome):
			case plan.Method == entry.MethodChat && random.IntN(4) == 0:
				running.Unanswered++
			default:
				running.Yes[random.IntN(2)]++
				if running.Counted++; running.Counted%uint64(plan.MinGroup) == 0 {
					released = tally(running.Through, running.Counted, running.Unanswered, slices.Clone(running.Yes)...)
				}
			}
		}
	}
	return leaves, released
}

func TestASoundGuardIsNeverAccusedOfItsTallies(t *testing.T) {
	for seed := range uint64(48) {
		random, f := rand.New(rand.NewPCG(seed, 0)), newFixture(t)
		edit := []func(*entry.Plan){byRules, byChat, oneAPI, onlyBlocked}[seed%4]
		f.declarePlan(edit)
		leaves, last := f.soundRun(random, f.provider.Plan(edit))
		random.Shuffle(len(leaves), func(i, j int) { leaves[i], leaves[j] = leaves[j], leaves[i] })
		withheld := int(seed % 3)
		f.logAll(leaves[withheld:])
		r := f.audit()
		if r.Verdict == audit.Violated {
			t.Fatalf("seed %d: %+v", seed, r.Findings)
		}
		if p := r.Services[0].Plans[0]; withheld == 0 && last != nil {
			same(t, "sums", tally(p.Covered, p.Counted, p.Unanswered, p.Yes...), last)
		}
	}
}
