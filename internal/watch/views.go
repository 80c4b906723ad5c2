package watch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/exhibit"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

const (
	viewsState = "views"

	fromLogEarlier = "the log itself, earlier,"
	fromLog        = "the log itself"
	fromIngest     = "the log's ingest service"

	// A party that follows another history shows a new conflict at every poll, and one proves as much as many.
	// Only the log itself can make its earlier conflicts agree again, by changing sides.
	forksPerParty, forksByLog = 1, 16
)

// views is what the monitor remembers of the checkpoints that it was shown.
type views struct {
	// Newest is the largest that the log has shown. It outlives the audit, which a new policy discards.
	Newest []byte
	// Undecided has, by who showed it, the first checkpoint that could not be compared yet. Keeping the newest
	// instead would let a fork hide by staying ahead.
	Undecided map[string]*undecided
	Forks     []fork
	// Lied says that a split view of the log is proven, by Forks or by its own entries.
	Lied bool
}

type undecided struct {
	Note  []byte
	Size  uint64
	Since time.Time
}

// A fork is a checkpoint that conflicted with the log.
type fork struct {
	From string
	Note []byte
}

func (v *views) longestUndecided() (from string, longest *undecided) {
	for _, name := range slices.Sorted(maps.Keys(v.Undecided)) {
		if u := v.Undecided[name]; longest == nil || u.Since.Before(longest.Since) {
			from, longest = name, u
		}
	}
	return from, longest
}

// openSaved returns nil for a checkpoint whose key the policy no longer has.
func (l *Log) openSaved(signed []byte) *policy.Checkpoint {
	c, err := l.policy.Open(signed)
	if err != nil {
		c, _ = l.policy.OpenSigned(signed)
	}
	return c
}

func (l *Log) forkedCheckpoints() (forked []*policy.Checkpoint) {
	for _, f := range l.views.Forks {
		if c := l.openSaved(f.Note); c != nil {
			forked = append(forked, c)
		}
	}
	return forked
}

// compareViews holds all that others have shown against the log, and the log against its own past.
func (l *Log) compareViews(ctx context.Context, r *round, shown map[string][]*policy.Checkpoint) error {
	v, ours := &l.views, r.reading.Checkpoint
	if r.behind != nil {
		shown[fromLog] = []*policy.Checkpoint{r.behind}
	}
	// The follower does this too, for as long as its audit lasts.
	newest := l.openSaved(v.Newest)
	if newest != nil && ours != nil && newest.Head != ours.Head {
		if shown[fromLogEarlier] = []*policy.Checkpoint{newest}; newest.Size > ours.Size {
			r.behind = ours
		}
	}
	if ours != nil && (newest == nil || ours.Size >= newest.Size) {
		newest, v.Newest = ours, ours.Note
	}
	waiting := v.Undecided
	v.Undecided = map[string]*undecided{}
	maps.Copy(v.Undecided, waiting)
	for from, u := range waiting {
		if c := l.openSaved(u.Note); c != nil {
			shown[from] = slices.Insert(shown[from], 0, c)
		} else {
			delete(v.Undecided, from)
		}
	}
	outcomes := map[string]Agreement{}
	for _, from := range slices.Sorted(maps.Keys(shown)) {
		for _, c := range shown[from] {
			agreement, err := l.compare(ctx, r, from, c)
			if err != nil {
				return err
			}
			outcomes[from] = agreement
			switch u := v.Undecided[from]; {
			case agreement == Undecided && u == nil:
				v.Undecided[from] = &undecided{c.Note, c.Size, l.now()}
			case agreement != Undecided && u != nil && slices.Equal(u.Note, c.Note):
				delete(v.Undecided, from)
			}
		}
	}
	l.setStatus(func(s *Snapshot) { s.noteViews(l.policy, newest, outcomes) })
	return l.alerts.Update(func(c *alert.Change) { c.Save(viewsState, v) })
}

func (s *Snapshot) noteViews(p *policy.Policy, newest *policy.Checkpoint, outcomes map[string]Agreement) {
	for _, o := range s.others() {
		if agreement, ok := outcomes[o.from]; ok && (o.Problem == "" || agreement == Conflicts) {
			o.Agreement = agreement
		}
	}
	if newest == nil {
		return
	}
	s.Checkpoint, s.Size = newest, newest.Size
	for i := range s.Witnesses {
		w := &s.Witnesses[i]
		if w.Cosigning = slices.Contains(newest.Cosigners, w.Name); w.Cosigning {
			w.Cosigned = newest.Time
		}
		w.Retired = !slices.ContainsFunc(p.Logs, func(l policy.Ranged[*policy.Log]) bool {
			return (l.Until == 0 || newest.Size < l.Until) &&
				slices.ContainsFunc(l.Value.Witnesses(), func(listed policy.Witness) bool { return listed.Name == w.Name })
		})
	}
}

func (l *Log) compare(ctx context.Context, r *round, from string, c *policy.Checkpoint) (Agreement, error) {
	ours := r.reading.Checkpoint
	switch {
	case ours != nil && c.Head == ours.Head:
		return Agrees, nil
	case ours != nil && c.Size == ours.Size:
		return Conflicts, l.keepFork(ctx, from, c, ours)
	case ours != nil && c.Size < ours.Size && !r.noTiles:
		root, err := r.reading.Tree.RootAt(ctx, c.Size)
		if r.noTiles = errors.Is(err, log.ErrUnreachable); err == nil && root == c.Root {
			return Agrees, nil
		} else if err == nil {
			return Conflicts, l.keepFork(ctx, from, c, ours)
		}
	}
	// Two roots of one size need no log to compare.
	for otherFrom, u := range l.views.Undecided {
		if u.Size != c.Size {
			continue
		}
		if other := l.openSaved(u.Note); other != nil && other.Root != c.Root {
			// The report needs both, since it can hold neither against the log.
			return Conflicts, errors.Join(l.keepFork(ctx, from, c, other), l.keepFork(ctx, otherFrom, other, c))
		}
	}
	return Undecided, nil
}

// keepFork stores a checkpoint that is not part of the history of against, and raises the incident.
func (l *Log) keepFork(ctx context.Context, from string, seen, against *policy.Checkpoint) error {
	room := forksPerParty
	if from == fromLog || from == fromLogEarlier {
		room = forksByLog
	}
	for _, f := range l.views.Forks {
		if f.From == from {
			room--
		}
	}
	if room <= 0 || slices.ContainsFunc(l.forkedCheckpoints(), func(c *policy.Checkpoint) bool { return c.Head == seen.Head }) {
		return nil
	}
	files, err := l.keepCheckpoints(ctx, seen, against)
	if err != nil {
		return err
	}
	l.views.Forks, l.views.Lied = append(l.views.Forks, fork{from, seen.Note}), true
	l.follower.Compare(l.forkedCheckpoints())
	return l.alerts.Update(func(c *alert.Change) {
		c.Save(viewsState, l.views)
		c.Raise(forkKey, alert.Incident{Code: string(audit.SplitView), Class: audit.Proof, Evidence: files,
			Exhibit: exhibit.FileName(forkFinding(seen)), Message: fmt.Sprintf(
				"The log is lying: it has signed two histories. The checkpoint of size %d that %s showed is not part of the one of size %d. "+
					"Both bear the log's signature, and are kept as evidence.", seen.Size, from, against.Size)})
	})
}
