package policy_test

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/policy"
)

// implies asks whether a policy that trusts only one log policy admits a guard that declares another.
func implies(declared, trusted *policy.Log) error {
	return (&policy.Policy{Logs: []policy.Ranged[*policy.Log]{{Value: trusted}}}).Admits(declared, 0)
}

// A modelQuorum is a quorum worked out the plain way: a witness if it has no members, or else a group.
type modelQuorum struct {
	witness, need int
	members       []modelQuorum
}

// met takes the witnesses who cosigned as a set of bits.
func (q modelQuorum) met(cosigned int) bool {
	if q.members == nil {
		return cosigned>>q.witness&1 == 1
	}
	count := 0
	for _, m := range q.members {
		if m.met(cosigned) {
			count++
		}
	}
	return count >= q.need
}

// randomQuorum returns nested groups over some of the first n witnesses.
func randomQuorum(random *rand.Rand, n int) (modelQuorum, *policy.Log) {
	var rules string
	var build func(witnesses []int) (modelQuorum, string)
	build = func(witnesses []int) (q modelQuorum, name string) {
		if len(witnesses) == 1 {
			return modelQuorum{witness: witnesses[0]}, fmt.Sprint("w", witnesses[0])
		}
		var names []string
		for rest := witnesses; len(rest) > 0; {
			size := 1 + random.IntN(min(len(rest), len(witnesses)-1))
			member, name := build(rest[:size])
			q.members, names, rest = append(q.members, member), append(names, name), rest[size:]
		}
		q.need, name = 1+random.IntN(len(names)), fmt.Sprint("g", len(rules))
		rules += fmt.Sprintf("group %s %d %s\n", name, q.need, strings.Join(names, " "))
		return q, name
	}
	q, name := build(random.Perm(n)[:1+random.IntN(n)])
	return q, tlogPolicy(n, rules+"quorum "+name)
}

func TestQuorumsAgainstBruteForce(t *testing.T) {
	const witnesses, quorums = 6, 80
	random := rand.New(rand.NewPCG(1, 2))
	models, logs := make([]modelQuorum, quorums), make([]*policy.Log, quorums)
	for i := range quorums {
		models[i], logs[i] = randomQuorum(random, witnesses)
		for set := range 1 << witnesses {
			names := []string{"stranger"}
			for w := range witnesses {
				if set>>w&1 == 1 {
					names = append(names, fmt.Sprint("w", w), fmt.Sprint("w", w))
				}
			}
			if logs[i].Satisfied(names) != models[i].met(set) {
				t.Fatalf("Satisfied is wrong for %q under\n%s", names, logs[i].Marshal())
			}
		}
	}
	implications := 0
	for i := range quorums {
		for j := range quorums {
			want := true
			for set := range 1 << witnesses {
				want = want && (!models[i].met(set) || models[j].met(set))
			}
			if err := implies(logs[i], logs[j]); (err == nil) != want {
				t.Fatalf("got %v, want %v, from\n%s\nto\n%s", err, want, logs[i].Marshal(), logs[j].Marshal())
			}
			if want && i != j {
				implications++
			}
		}
	}
	if implications < 200 {
		t.Errorf("only %d of the pairs were implications, too few to test that side", implications)
	}
}

func TestWithstandsAgainstBruteForce(t *testing.T) {
	const n = 6
	random := rand.New(rand.NewPCG(3, 4))
	seen := map[int]bool{}
	for range 200 {
		model, l := randomQuorum(random, n)
		least := n
		for one := range 1 << n {
			for other := range 1 << n {
				if model.met(one) && model.met(other) {
					least = min(least, bits.OnesCount(uint(one&other)))
				}
			}
		}
		if seen[least] = true; l.Withstands() != least-1 {
			t.Fatalf("got %d, want %d, for:\n%s", l.Withstands(), least-1, l.Marshal())
		}
	}
	if len(seen) < 4 {
		t.Errorf("the quorums were too alike: %v", seen)
	}
}

func TestCheckpointTimeAgainstBruteForce(t *testing.T) {
	const witnesses, moments = 6, 5
	random := rand.New(rand.NewPCG(3, 4))
	for range 150 {
		model, l := randomQuorum(random, witnesses)
		signed := tlogKey.SignCheckpoint(entry.Head{})
		var since [moments]int // who cosigned at each moment or later
		for _, w := range random.Perm(witnesses) {
			if at := random.IntN(moments); at > 0 {
				signed = cosigners[w].Cosign(signed, time.Unix(int64(at), 0))
				for moment := range at + 1 {
					since[moment] |= 1 << w
				}
			}
		}
		want := moments - 1
		for want > 0 && !model.met(since[want]) {
			want--
		}
		if c, err := l.Open(signed); (err == nil) != (want > 0) || (err == nil && c.Time.Unix() != int64(want)) {
			t.Fatalf("got %+v, %v, want the time %d, under\n%s", c, err, want, l.Marshal())
		}
	}
}

func witnessNames(numbers []int) string {
	var names []string
	for _, n := range numbers {
		names = append(names, fmt.Sprint("w", n))
	}
	return strings.Join(names, " ")
}

func TestImpliesWithManyWitnesses(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for _, n := range []int{32, 64} {
		flat := func(need int) *policy.Log {
			return tlogPolicy(n, fmt.Sprintf("group q %d %s\nquorum q", need, witnessNames(random.Perm(n))))
		}
		// Eight operators, each with n/8 witnesses, listed in any order.
		byOperator := slices.Collect(slices.Chunk(random.Perm(n), n/8))
		nested := func(operators, each int) *policy.Log {
			var rules, names string
			for _, i := range random.Perm(8) {
				rules += fmt.Sprintf("group op%d %d %s\n", i, each, witnessNames(byOperator[i]))
				names += fmt.Sprint(" op", i)
			}
			return tlogPolicy(n, fmt.Sprintf("%sgroup q %d%s\nquorum q", rules, operators, names))
		}
		for i, c := range []struct {
			from, to *policy.Log
			implies  bool
		}{
			{flat(n/2 + 1), flat(n/2 + 1), true},
			{flat(n/2 + 1), flat(n / 2), true},
			{flat(n / 2), flat(n/2 + 1), false},
			{nested(5, 3), nested(5, 3), true},
			{nested(5, 3), nested(4, 2), true},
			{nested(5, 2), nested(5, 3), false},
			{nested(4, 3), nested(5, 3), false},
			{nested(5, 3), flat(15), true},
			{nested(5, 3), flat(16), false},
			{flat(n - 7), nested(5, 3), true},
			{flat(n - 4*(n/8-2)), nested(5, 3), false},
		} {
			if err := implies(c.from, c.to); (err == nil) != c.implies || (err != nil && !strings.Contains(err.Error(), "can be met")) {
				t.Errorf("%d witnesses, case %d: got %v, want %v", n, i, err, c.implies)
			}
		}
	}
}

// The two group the same witnesses by rows and by columns, so the search meets too many states.
func TestImpliesGivesUpClosed(t *testing.T) {
	grid := func(need int, at func(group, i int) int) *policy.Log {
		var rules string
		for group := range 8 {
			var members []int
			for i := range 8 {
				members = append(members, at(group, i))
			}
			rules += fmt.Sprintf("group g%d %d %s\n", group, need, witnessNames(members))
		}
		return tlogPolicy(64, rules+"group q 5 g0 g1 g2 g3 g4 g5 g6 g7\nquorum q")
	}
	rows, columns := grid(7, func(g, i int) int { return 8*g + i }), grid(3, func(g, i int) int { return 8*i + g })
	if err := implies(rows, columns); err == nil || !strings.Contains(err.Error(), "too intricate") {
		t.Errorf("got %v", err)
	}
}

func TestImpliesGoesByKeys(t *testing.T) {
	one, none := tlogPolicy(1, "quorum w0"), tlogPolicy(0, "quorum none")
	twoLogKeys := tlogPolicy(1, "log "+makeVkey(testkit.Origin, 1, cosigners[9].Public[:])+"\nquorum w0")
	otherOrigin := testkit.Must(policy.ParseLog([]byte("log " + makeVkey("other.example", 1, tlogKey.Public[:]) + "\nquorum none")))
	for name, c := range map[string]struct {
		from, to *policy.Log
		implies  bool
	}{
		"same key, other name": {tlogPolicy(0, "witness x "+cosigners[0].WitnessKey+"\nquorum x"), one, true},
		"same name, other key": {tlogPolicy(0, "witness w0 "+makeVkey("w0.example", 4, cosigners[1].Public[:])+"\nquorum w0"), one, false},
		"to no quorum":         {one, none, true},
		"from no quorum":       {none, one, false},
		"fewer log keys":       {one, twoLogKeys, true},
		"more log keys":        {twoLogKeys, one, false},
		"other origin":         {otherOrigin, none, false},
	} {
		if err := implies(c.from, c.to); (err == nil) != c.implies {
			t.Errorf("%s: got %v, want %v", name, err, c.implies)
		}
	}
	if !none.Satisfied(nil) {
		t.Error(`"quorum none" needs a witness`)
	}
}
