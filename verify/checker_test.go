package verify_test

import (
	"reflect"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/verify"
)

func (s *story) checkerThatPassed(t testing.TB) *verify.Checker {
	t.Helper()
	checker := verify.NewChecker(s.policy)
	if _, err := checker.Check(s.proof, s.bodies); err != nil {
		t.Fatal(err)
	}
	return checker
}

func TestAKnownInstanceGetsTheSameVerdicts(t *testing.T) {
	// loggedAgain proves a copy of an entry in the original's place. The log would vouch for any bytes.
	loggedAgain := func(s *story, leaf []byte) *entry.Inclusion {
		index := s.log.Append(leaf)
		s.log.Append(s.proof.Batch.Leaf)
		approvals := s.proof.Approvals
		s.proof = s.prove()
		at := func(index uint64) *entry.Inclusion {
			return s.log.Inclusion(index, s.log.Head().Size, s.log.Checkpoint())
		}
		s.proof.Batch, s.proof.Approvals = at(s.log.Head().Size-1), []*entry.Inclusion{at(approvals[0].Index), at(approvals[1].Index)}
		return at(index)
	}
	for name, c := range map[string]struct {
		change func(*story)
		want   verify.Subject
	}{
		"the same proof":     {func(*story) {}, passes},
		"a later checkpoint": {func(s *story) { s.pad(3); s.approve() }, passes},
		"another body":       {func(s *story) { s.bodies.Request = []byte("{}") }, verify.Request},
		"a false path":       {func(s *story) { s.proof.Enrolment.Path[0][0] ^= 1 }, verify.InclusionPath},
		"no cosignatures":    {func(s *story) { s.setCheckpoint(s.cosignedBy()) }, verify.Cosignature},
		"no approvals":       {func(s *story) { s.proof.Approvals = nil }, verify.Unapproved},
		"no enrolment":       {func(s *story) { s.proof.Enrolment = nil }, verify.InclusionPath},
		"another record":     {func(s *story) { s.proof.Receipt = s.sign(1, entry.Blocked) }, verify.Equivocation},
		"a copy outside the policy's range": {func(s *story) {
			in := loggedAgain(s, s.instance.Enrolment.Leaf)
			s.proof.Enrolment = in
		}, verify.Unapproved},
		"a false signature": {func(s *story) {
			leaf := append([]byte{}, s.declaration.Leaf...)
			leaf[len(leaf)-10] ^= 1
			in := loggedAgain(s, leaf)
			s.proof.Declaration = in
		}, verify.Declaration},
	} {
		s := ruledStory(script{})
		s.approve()
		s.policy.Platforms = []policy.Ranged[string]{{Value: "simulated", Until: s.proof.Enrolment.Index + 1}}
		checker := s.checkerThatPassed(t)
		c.change(s)
		want, wantErr := s.check()
		if got, err := checker.Check(s.proof, s.bodies); subjectOf(err) != c.want || !reflect.DeepEqual(got, want) || !reflect.DeepEqual(err, wantErr) {
			t.Errorf("%s: got %v, and without a memory %v", name, err, wantErr)
		}
	}
}

func FuzzCheck(f *testing.F) {
	s := ruledStory(script{stream: true})
	s.approve()
	checker, honest := s.checkerThatPassed(f), testkit.Must(s.check()).Record
	f.Add(testkit.Must(s.proof.Marshal()), s.bodies.Request, s.bodies.Response)
	// The receipt's salts differ in each process of the fuzzer, and all are attested.
	attested := func(stream []byte) string {
		body, _, err := entry.SplitStream(stream)
		if err != nil {
			return string(stream)
		}
		return string(body)
	}
	f.Fuzz(func(t *testing.T, file, request, response []byte) {
		proof, err := entry.ParseProof(file)
		if err != nil {
			return
		}
		bodies := verify.Bodies{Request: append([]byte{}, request...), Response: append([]byte{}, response...)}
		got, err := checker.Check(proof, bodies)
		if _, afresh := verify.Check(s.policy, proof, bodies); subjectOf(err) != subjectOf(afresh) {
			t.Fatalf("got %v, and without a memory %v", err, afresh)
		}
		if err == nil && (got.Record.Ticket != honest.Ticket || got.Record.Outcome != honest.Outcome ||
			string(request) != string(s.bodies.Request) || attested(response) != attested(s.bodies.Response)) {
			t.Errorf("what no guard attested passes: %+v", got.Record)
		}
	})
}
