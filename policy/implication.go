package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// maxImplicationSteps bounds a question that is exponential at worst. Like-shaped quorums need a few thousand.
const maxImplicationSteps = 50_000

func (l *Log) keysAmong(trusted []vkey) error {
	for _, k := range l.keys {
		if !slices.ContainsFunc(trusted, func(o vkey) bool { return o.text == k.text }) {
			return fmt.Errorf("it trusts the log key %q, which the policy does not", k.text)
		}
	}
	return nil
}

// intersects reports whether every set of witnesses that meets l's quorum shares one with every set that meets
// other's. If that is too intricate to tell, it says no.
func (l *Log) intersects(other *Log) bool {
	return implies(orAlways(l.quorum), orAlways(other.quorum).blocking(), maxImplicationSteps) == nil
}

// blocking returns the quorum that a set meets if the witnesses outside it cannot meet m.
func (m *member) blocking() *member {
	if m.witness != "" {
		return m
	}
	dual := &member{need: len(m.members) - m.need + 1}
	for _, child := range m.members {
		dual.members = append(dual.members, child.blocking())
	}
	return dual
}

func (l *Log) quorumImplies(other *Log) error {
	return implies(orAlways(l.quorum), orAlways(other.quorum), maxImplicationSteps)
}

// implies returns nil if it can show, in so many steps, that every set of witnesses that meets a also meets b.
func implies(a, b *member, steps int) error {
	search := &counterexampleSearch{ruledOut: map[string]bool{}, steps: steps}
	found := search.find(a, b)
	if len(search.ruledOut) > steps {
		return errors.New("its quorum is too intricate to compare with the policy's")
	}
	if found {
		return errors.New("its quorum can be met by witnesses who do not meet the policy's")
	}
	return nil
}

var (
	always = &member{need: 0}
	never  = &member{need: 1}
)

func orAlways(m *member) *member {
	if m == nil {
		return always
	}
	return m
}

// A counterexampleSearch decides one witness at a time, looking for a set that meets one quorum and not another.
type counterexampleSearch struct {
	ruledOut map[string]bool
	steps    int
}

func (s *counterexampleSearch) find(meet, miss *member) bool {
	// A witness who can no longer help meet is best left out. Deciding those at once keeps the states few.
	useful := map[string]bool{}
	meet.collect(useful)
	miss = miss.given(func(witness string) bool { return !useful[witness] }, never)
	if meet == never || miss == always {
		return false
	}
	if meet == always || miss == never {
		return true // Leave out, or add, all the undecided witnesses.
	}
	var state strings.Builder
	meet.describe(&state)
	miss.describe(&state)
	if s.ruledOut[state.String()] || len(s.ruledOut) > s.steps {
		return false
	}
	next := meet
	for next.witness == "" {
		next = next.members[0]
	}
	isNext := func(witness string) bool { return witness == next.witness }
	for _, cosigns := range []*member{always, never} {
		if s.find(meet.given(isNext, cosigns), miss.given(isNext, cosigns)) {
			return true
		}
	}
	s.ruledOut[state.String()] = true
	return false
}

func (m *member) collect(witnesses map[string]bool) {
	if m.witness != "" {
		witnesses[m.witness] = true
	}
	for _, child := range m.members {
		child.collect(witnesses)
	}
}

// given returns what is left of m once the decided witnesses are known to cosign always, or never.
func (m *member) given(decided func(witness string) bool, cosigns *member) *member {
	if m.witness != "" {
		if decided(m.witness) {
			return cosigns
		}
		return m
	}
	left := &member{need: m.need}
	for _, child := range m.members {
		switch child = child.given(decided, cosigns); child {
		case always:
			left.need--
		case never:
		default:
			left.members = append(left.members, child)
		}
	}
	switch {
	case left.need <= 0:
		return always
	case left.need > len(left.members):
		return never
	}
	return left
}

func (m *member) describe(out *strings.Builder) {
	if m.witness != "" {
		// given keeps a witness's node, so its address identifies it, in fewer bytes than its key.
		fmt.Fprintf(out, "%p,", m)
		return
	}
	fmt.Fprintf(out, "%d(", m.need)
	for _, child := range m.members {
		child.describe(out)
	}
	out.WriteByte(')')
}
