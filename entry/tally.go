package entry

import (
	"errors"
	"fmt"
	"slices"
)

// A Tally is all that an instance releases under its declaration's [Plan]. It counts from the instance's start.
type Tally struct {
	// Through is the number of tickets covered: all those below it.
	Through uint64
	// Counted is how many of them the classifier answered. Unanswered were in scope too, but the classifier failed.
	Counted, Unanswered uint64
	// Yes has, for each of the plan's questions, how many of Counted were answered with yes.
	Yes []uint64
}

func (w *writer) tally(t Tally) {
	w.AddUint48(t.Through)
	w.AddUint48(t.Counted)
	w.AddUint48(t.Unanswered)
	list(w, t.Yes, w.AddUint48)
}

func (r *reader) tally() Tally {
	return Tally{Through: r.uint48(), Counted: r.uint48(), Unanswered: r.uint48(), Yes: listOf(r, r.uint48)}
}

func (t *Tally) check(admitted uint64) error {
	switch {
	case len(t.Yes) < 1 || len(t.Yes) > MaxQuestions:
		return fmt.Errorf("its tally has %d questions, and needs 1 to %d", len(t.Yes), MaxQuestions)
	case t.Through > admitted:
		return fmt.Errorf("its tally covers %d tickets, but it counts only %d as issued", t.Through, admitted)
	case t.Counted > t.Through || t.Unanswered > t.Through-t.Counted:
		return errors.New("its tally counts more exchanges than it covers tickets")
	case slices.Max(t.Yes) > t.Counted:
		return errors.New("its tally has more answers of yes than answers")
	}
	return nil
}
