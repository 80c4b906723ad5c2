package dashboard

import "github.com/rollcall-log/rollcall/internal/watch"

var agreementBadges = map[watch.Agreement]badge{
	watch.Unasked:   {unknown, "Not asked"},
	watch.Silent:    {warn, "Silent"},
	watch.Agrees:    {good, "Agrees"},
	watch.Undecided: {unknown, "Undecided"},
	watch.Conflicts: {bad, "Conflicts"},
}

// An other is a witness, or another monitor.
type other struct{ watch.Other }

func (o other) Badge() badge { return agreementBadges[o.Agreement] }

type witnessesBody struct {
	Witnesses, Peers []other
	Cosigning        int
	// Caveat is the policy's warning about its quorum, if it has one.
	Caveat string
}

func witnesses(v *visit) (any, error) {
	s := v.Service
	return witnessesBody{others(s.Log.Witnesses), others(s.Log.Peers), cosigning(s.Log.Witnesses), s.source.Config().Policy.Caveat()}, nil
}

func others(list []watch.Other) (shown []other) {
	for _, o := range list {
		shown = append(shown, other{o})
	}
	return shown
}

func cosigning(witnesses []watch.Other) (n int) {
	for _, w := range witnesses {
		if w.Cosigning {
			n++
		}
	}
	return n
}
