package approval

import (
	"maps"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestOnlyTheFirstCopyOfARulingIsKept(t *testing.T) {
	inst := &Instance{ID: entry.Hash{1}}
	subject := entry.Subject{Kind: entry.SubjectInstance, ID: inst.ID}
	revocation := testkit.Sign(&entry.Ruling{Revokes: true, Subject: subject}, testkit.Verifier)
	rulings := Rulings{}
	for index := range uint64(100) {
		rulings.Add(Logged{revocation, 7 + index})
	}
	before := maps.Clone(rulings)
	rulings.Add(Logged{revocation, 5})
	rulings.Add(Logged{testkit.Sign(revocation.Body, testkit.NewKey("other.example")), 9})
	if n := len(rulings[subject.Digest()]); n != 2 || rulings.Revocation(inst).Index != 5 || before.Revocation(inst).Index != 7 {
		t.Errorf("%d are kept; got %+v, and in the earlier copy %+v", n, rulings.Revocation(inst), before.Revocation(inst))
	}
}
