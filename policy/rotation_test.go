package policy_test

import (
	"crypto/ed25519"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/policy"
)

// nextLogKey is another key for the same origin.
var nextLogKey = func() testkit.Key {
	k := testkit.NewKey("next")
	k.Name, k.VerifierKey = testkit.Origin, makeVkey(testkit.Origin, 1, k.Private.Public().(ed25519.PublicKey))
	return k
}()

func underNextKey(n int, rules string) *policy.Log {
	return testkit.Must(policy.ParseLog([]byte(strings.Replace(tlogText(n, rules), tlogKey.VerifierKey, nextLogKey.VerifierKey, 1))))
}

// rotated has witness 0 replaced by witness 1 at indexes 90 to 99, and the log's key replaced at 200.
func rotated() *policy.Policy {
	return &policy.Policy{Origin: testkit.Origin, Logs: []policy.Ranged[*policy.Log]{
		{Value: tlogPolicy(1, "quorum w0"), Until: 100},
		{Value: tlogPolicy(2, "quorum w1"), From: 90, Until: 200},
		{Value: underNextKey(2, "quorum w1"), From: 200},
	}}
}

func checkpointBy(log testkit.Key, size uint64, witness int) []byte {
	return cosigners[witness].Cosign(log.SignCheckpoint(entry.Head{Size: size}), time.Unix(1000, 0))
}

func TestOpenAcrossRotations(t *testing.T) {
	p := rotated()
	for range 2 { // The order in the file must not matter.
		for _, c := range []struct {
			log     testkit.Key
			size    uint64
			witness int
			want    error
		}{
			{tlogKey, 0, 0, nil},
			{tlogKey, 100, 0, nil},
			{tlogKey, 101, 0, policy.ErrQuorum},
			{tlogKey, 90, 1, policy.ErrQuorum},
			{tlogKey, 91, 1, nil},
			{tlogKey, 200, 1, nil},
			{tlogKey, 50, 2, policy.ErrQuorum},
			{tlogKey, 201, 1, policy.ErrLogSignature},
			{nextLogKey, 200, 1, policy.ErrLogSignature},
			{nextLogKey, 201, 1, nil},
			{nextLogKey, 201, 0, policy.ErrQuorum},
			{providerKey, 50, 0, policy.ErrUnknownLog},
		} {
			signed := checkpointBy(c.log, c.size, c.witness)
			if got, err := p.Open(signed); !errors.Is(err, c.want) || (got == nil) != (err != nil) {
				t.Errorf("size %d, witness %d: got %v, want %v", c.size, c.witness, err, c.want)
			}
			if errors.Is(c.want, policy.ErrQuorum) {
				c.want = nil
			}
			if _, err := p.OpenSigned(signed); !errors.Is(err, c.want) {
				t.Errorf("size %d without cosignatures: got %v, want %v", c.size, err, c.want)
			}
		}
		slices.Reverse(p.Logs)
	}
}

func TestCosignersAreThoseOfEveryFileInForce(t *testing.T) {
	for size, want := range map[uint64][]string{90: {"w0"}, 91: {"w0", "w1"}} {
		signed := cosigners[1].Cosign(checkpointBy(tlogKey, size, 0), time.Unix(2000, 0))
		if c, err := rotated().Open(signed); err != nil || !slices.Equal(c.Cosigners, want) || c.Time.Unix() != 1000 {
			t.Errorf("size %d: got %+v, %v; want %q", size, c, err, want)
		}
	}
}

func TestRetiredWitnessCannotDateAnOldTree(t *testing.T) {
	for index, want := range map[uint64]error{50: nil, 99: nil, 100: policy.ErrQuorum, 200: policy.ErrLogSignature} {
		if _, err := rotated().OpenAt(checkpointBy(tlogKey, 10, 0), index); !errors.Is(err, want) {
			t.Errorf("at index %d: got %v, want %v", index, err, want)
		}
	}
}

func TestAdmitsAcrossRotations(t *testing.T) {
	for name, c := range map[string]struct {
		declared    *policy.Log
		from, until uint64
	}{
		"old witness":    {tlogPolicy(1, "quorum w0"), 0, 100},
		"new witness":    {tlogPolicy(2, "quorum w1"), 90, 200},
		"both witnesses": {tlogPolicy(2, "group g all w0 w1\nquorum g"), 0, 200},
		"either witness": {tlogPolicy(2, "group g any w0 w1\nquorum g"), 0, 0},
		"no witness":     {tlogPolicy(0, "quorum none"), 0, 0},
		"new key":        {underNextKey(2, "quorum w1"), 200, 300},
	} {
		p := rotated()
		for _, i := range []uint64{0, 89, 90, 99, 100, 199, 200, 299} {
			if err := p.Admits(c.declared, i); (err == nil) != (i >= c.from && i < c.until) {
				t.Errorf("%s at index %d: got %v", name, i, err)
			}
		}
	}
	if new(policy.Policy).Admits(twoOfThree, 0) == nil {
		t.Error("a policy without a log admits one")
	}
}

func TestGuardMayDeclareBothKeysWhileTheLogChangesItsKey(t *testing.T) {
	p := &policy.Policy{Logs: []policy.Ranged[*policy.Log]{
		{Value: tlogPolicy(1, "quorum w0"), Until: 100}, {Value: underNextKey(1, "quorum w0"), From: 90},
	}}
	both := tlogPolicy(1, "log "+nextLogKey.VerifierKey+"\nquorum w0")
	for index, want := range map[uint64]bool{89: false, 90: true, 99: true, 100: false} {
		if err := p.Admits(both, index); (err == nil) != want {
			t.Errorf("at index %d: got %v", index, err)
		}
	}
}

func TestFalseLineInsideAnEntryCountsForNothing(t *testing.T) {
	p := &policy.Policy{Logs: []policy.Ranged[*policy.Log]{{Value: twoOfThree}}}
	signed, other := tlogKey.SignCheckpoint(entry.Head{Size: 5}), tlogKey.SignCheckpoint(entry.Head{Size: 6})
	falseLine := cosigners[2].Cosign(other, time.Unix(9000, 0))[len(other):]
	one := cosigners[0].Cosign(slices.Concat(signed, falseLine), time.Unix(1000, 0))
	if _, err := p.OpenAt(one, 7); !errors.Is(err, policy.ErrQuorum) {
		t.Errorf("a false line made up the quorum: %v", err)
	}
	two := cosigners[1].Cosign(one, time.Unix(2000, 0))
	if c, err := p.OpenAt(two, 7); err != nil || c.Time.Unix() != 1000 || string(c.Note) != string(two) {
		t.Errorf("got %+v, %v", c, err)
	}
	if _, err := p.Open(two); err == nil {
		t.Error("on its own, a checkpoint with a false line passed")
	}
}

func TestCaveatOfQuorumsThatNeedNotShareAWitness(t *testing.T) {
	for want, quorums := range map[string][][]string{
		"": {
			{"quorum w0"}, {"group g 2 w0 w1 w2\nquorum g"}, {"group g 3 w0 w1 w2 w3\nquorum g", "group g 3 w0 w1 w2 w4\nquorum g"},
			{"group x any w0 w1\ngroup g all x w2\nquorum g"},
		},
		"Require a majority": {
			{"group g any w0 w1\nquorum g"}, {"group g 2 w0 w1 w2 w3\nquorum g"}, {"group x any w0 w1\ngroup y any w2 w3\ngroup g all x y\nquorum g"},
		},
		"retired witnesses": {{"quorum w0", "quorum w1"}, {"group g 2 w0 w1 w2\nquorum g", "group g 2 w0 w1 w3\nquorum g"}},
	} {
		for _, files := range quorums {
			p := new(policy.Policy)
			for _, rules := range files {
				p.Logs = append(p.Logs, policy.Ranged[*policy.Log]{Value: tlogPolicy(5, rules)})
			}
			if got := p.Caveat(); (got == "") != (want == "") || !strings.Contains(got, want) {
				t.Errorf("%q: got %q, want %q", files, got, want)
			}
		}
	}
}
