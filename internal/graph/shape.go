package graph

import (
	"math/big"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/verify"
)

// A shape is the whole of one task: its nodes in order, from the manifest to an end that commits to them all.
type shape struct {
	steps     []step
	sequences map[entry.Hash]int
}

// A step is a node with its links resolved.
type step struct {
	*entry.Node
	opened
	// judged is when its calls were judged.
	judged opened
}

// opened is an [entry.Moment] by sequences.
type opened struct {
	count   int
	parents []int
	// finished has a bit for each of the parents, and for each of their ancestors.
	finished *big.Int
}

func (o opened) follows(earlier opened) bool {
	return new(big.Int).AndNot(earlier.finished, o.finished).Sign() == 0
}

func readShape(task *entry.TaskFile, records []*verify.Result) (*shape, error) {
	s := &shape{sequences: map[entry.Hash]int{}}
	if !slices.ContainsFunc(records, func(r *verify.Result) bool { return r.Record.Kind == entry.TaskEnd }) {
		return nil, failed(verify.Task, "it has no end, so more may have happened than the file holds; end the task, and check the file that the guard then gives")
	}
	var commitments []entry.Hash
	for i, r := range records {
		if err := s.place(i, r.Record); err != nil {
			return nil, err
		}
		commitments = append(commitments, task.Nodes[i].Receipt.Record.Commitment)
		s.sequences[commitments[i]] = i
	}
	last := len(records) - 1
	if s.steps[last].End.Nodes != entry.NodesDigest(commitments[:last]) {
		return nil, failed(verify.Task, "its end commits to other nodes than the file holds")
	}
	for i := range s.steps {
		if err := s.link(i); err != nil {
			return nil, err
		}
	}
	for i := range last {
		if s.steps[last].finished.Bit(i) == 0 {
			return nil, failed(verify.Task, "its end does not come after node %d", i)
		}
	}
	for i := range s.steps {
		if err := s.linkJudged(i); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// place checks what the file's next node says of itself.
func (s *shape) place(i int, rec *verify.Record) error {
	if rec.Details == nil {
		return failed(verify.Task, "the details of node %d are sealed, and they hold its links; only prompts, arguments and results can be withheld", i)
	}
	n := rec.Details.Node
	switch {
	case n == nil:
		return failed(verify.Task, "node %d is a record that belongs to no task", i)
	case i > 0 && n.Task != s.steps[0].Task:
		return failed(verify.Task, "node %d belongs to task %s, and node 0 to task %s", i, n.Task.Short(), s.steps[0].Task.Short())
	case i > 0 && s.steps[i-1].End != nil:
		return failed(verify.Task, "node %d comes after its end", i)
	case n.Sequence > i:
		return failed(verify.Task, "node %d is missing or out of order: the file has node %d in its place", i, n.Sequence)
	case n.Sequence < i:
		return failed(verify.Task, "the file has a second node %d, in the place of node %d", n.Sequence, i)
	case (i == 0) != (rec.Kind == entry.Manifest), (n.End != nil) != (rec.Kind == entry.TaskEnd):
		return failed(verify.Task, "node %d cannot be of the kind %v", i, rec.Kind)
	case i == 0 && !released(rec.Outcome):
		return failed(verify.Task, "it never started: its manifest's outcome is %v", rec.Outcome)
	case n.Judged != nil && rec.Kind != entry.Inference:
		return failed(verify.Task, "node %d was not judged when it was opened, which only an inference may be", i)
	}
	s.steps = append(s.steps, step{Node: n})
	return nil
}

func (s *shape) link(i int) (err error) {
	step := &s.steps[i]
	if step.opened, err = s.resolve(i, step.Moment); err != nil {
		return err
	}
	if i > 0 && !step.follows(s.steps[i-1].opened) {
		return failed(verify.Task, "the parents of node %d leave out a node that had finished before node %d", i, i-1)
	}
	return nil
}

// linkJudged needs all nodes linked, since later ones may finish while a model writes its reply.
func (s *shape) linkJudged(i int) (err error) {
	step := &s.steps[i]
	if step.judged = step.opened; step.Judged == nil {
		return nil
	}
	impossible := failed(verify.Task, "node %d names a moment for its verdicts that the task never had while it was open", i)
	at := step.Judged.Sequence
	if at < i || at >= len(s.steps) {
		return impossible
	}
	if step.judged, err = s.resolve(i, *step.Judged); err != nil {
		return err
	}
	if step.judged.finished.Bit(i) == 1 || !step.judged.follows(s.steps[max(at-1, i)].opened) || !s.steps[at].follows(step.judged) {
		return impossible
	}
	return nil
}

func (s *shape) resolve(i int, m entry.Moment) (opened, error) {
	o := opened{count: m.Sequence, parents: []int{}, finished: new(big.Int)}
	if len(m.Parents) > entry.MaxParents || (len(m.Parents) == 0) != (i == 0) {
		return o, failed(verify.Task, "node %d cannot have %d parents", i, len(m.Parents))
	}
	for _, commitment := range m.Parents {
		parent, known := s.sequences[commitment]
		if !known || parent >= m.Sequence || slices.Contains(o.parents, parent) {
			return o, failed(verify.Task, "node %d names a parent twice, or one that is not among the nodes before it", i)
		}
		o.parents = append(o.parents, parent)
		o.finished.Or(o.finished, s.steps[parent].finished).SetBit(o.finished, parent, 1)
	}
	slices.Sort(o.parents)
	return o, nil
}
