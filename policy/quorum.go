package policy

import "slices"

// A member is a witness, named by its public key, or a group that needs some of its members.
type member struct {
	witness string
	need    int
	members []*member
}

// metSince returns the latest time such that the cosignatures made then or later satisfy m.
// cosigned maps a witness's public key to the time of its cosignature.
func (m *member) metSince(cosigned map[string]int64) (at int64, met bool) {
	if m.witness != "" {
		at, met = cosigned[m.witness]
		return at, met
	}
	var times []int64
	for _, child := range m.members {
		if at, met := child.metSince(cosigned); met {
			times = append(times, at)
		}
	}
	if len(times) < m.need {
		return 0, false
	}
	slices.Sort(times)
	return times[len(times)-m.need], true
}

// Satisfied reports whether the witnesses with these names meet the quorum.
func (l *Log) Satisfied(names []string) bool {
	if l.quorum == nil {
		return true
	}
	cosigned := map[string]int64{}
	for _, w := range l.witnesses {
		if slices.Contains(names, w.Name) {
			cosigned[w.public] = 0
		}
	}
	_, met := l.quorum.metSince(cosigned)
	return met
}

// Withstands returns how many witnesses may be dishonest before the log can get two histories past the quorum.
// It is -1 if that takes none.
func (l *Log) Withstands() int { return orAlways(l.quorum).leastShared() - 1 }

// leastShared returns the fewest witnesses that two sets which both meet m can have in common. It relies on
// nothing being a member of two groups.
func (m *member) leastShared() (shared int) {
	if m.witness != "" {
		return 1
	}
	var costs []int
	for _, child := range m.members {
		costs = append(costs, child.leastShared())
	}
	slices.Sort(costs)
	for _, cost := range costs[:max(0, 2*m.need-len(costs))] {
		shared += cost
	}
	return shared
}
