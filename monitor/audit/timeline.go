package audit

import (
	"math"
	"time"

	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/policy"
)

// A savedEpoch is kept under its index and, if it is the first to reach its time, under that too.
type savedEpoch struct {
	Epoch
	// Number counts the epochs before it.
	Number uint64
	// Previous and Before are the index and time of the one before it. The first has its own.
	Previous uint64
	Before   time.Time
}

func (a *Auditor) openEpoch(e approval.Logged, c *policy.Checkpoint) {
	k := &a.state.Clock
	saved := savedEpoch{Number: k.Epochs, Previous: e.Index, Before: c.Time}
	if k.Epochs > 0 {
		saved.Previous, saved.Before = k.Pending[len(k.Pending)-1].Index, k.Now
	}
	k.open(e.Index, c, a.policy.Grace)
	saved.Epoch = Epoch{Index: e.Index, Time: k.Now, Verifier: e.Signers[0]}
	a.db.save(epochPrefix+ordered(e.Index), saved)
	if k.Now.After(saved.Before) {
		a.db.save(timePrefix+ordered(uint64(k.Now.Unix())), saved)
	}
}

// seekEpoch returns nil if there is none.
func (a *Auditor) seekEpoch(prefix string, from uint64) (*savedEpoch, error) {
	value, err := a.db.seek(prefix, ordered(from))
	if value == nil || err != nil {
		return nil, err
	}
	e := new(savedEpoch)
	return e, decode(value, e)
}

func (a *Auditor) epochAfter(index uint64) (*savedEpoch, error) {
	if index == math.MaxUint64 {
		return nil, nil
	}
	return a.seekEpoch(epochPrefix, index+1)
}

// A Timeline says how far the history reaches. Its times are zero until there is such an epoch.
type Timeline struct {
	// First and Now are log time at the first epoch and at the newest. Through is T.
	First, Now, Through time.Time
	Epochs              uint64
}

// Timeline returns the extent of the history.
func (a *Auditor) Timeline() Timeline {
	k := a.state.Clock
	t := Timeline{First: k.First, Now: k.Now, Epochs: k.Epochs}
	if k.Due != nil {
		t.Through = k.Due.Time
	}
	return t
}

// TimeAt returns log time at an index. Entries before the first epoch take its time, so the result is zero only
// in a log without one.
func (a *Auditor) TimeAt(index uint64) (time.Time, error) {
	next, err := a.epochAfter(index)
	if next == nil || err != nil {
		return a.state.Clock.Now, err
	}
	return next.Before, nil
}

// dated gives a log time that was noted before the first epoch the time of that epoch.
func (k *clock) dated(t time.Time) time.Time {
	if t.IsZero() {
		return k.First
	}
	return t
}

// A cut divides the log at a time: the entries below index, and no others, have an earlier log time.
type cut struct {
	index uint64
	// epoch is the one at index, or nil if the cut is at either end.
	epoch *savedEpoch
}

var endOfLog = cut{index: math.MaxUint64}

func (a *Auditor) cutAt(t time.Time) (cut, error) {
	if !t.After(a.state.Clock.First) {
		return cut{}, nil
	}
	// Log time is in whole seconds.
	e, err := a.seekEpoch(timePrefix, uint64(max(0, t.Add(time.Second-1).Unix())))
	if e == nil || err != nil {
		return endOfLog, err
	}
	return cut{e.Index, e}, nil
}

// cuts divides the log at each bound. If the last is zero, it stands for the end of the log.
func (a *Auditor) cuts(bounds ...time.Time) (cuts []cut, err error) {
	cuts = make([]cut, len(bounds))
	for i, t := range bounds {
		if t.IsZero() && i == len(bounds)-1 {
			cuts[i] = endOfLog
		} else if cuts[i], err = a.cutAt(t); err != nil {
			return nil, err
		}
		if i > 0 && cuts[i] != endOfLog && t.Before(bounds[i-1]) {
			return nil, errBackwards
		}
	}
	return cuts, nil
}
