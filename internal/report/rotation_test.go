package report

import (
	"errors"
	"fmt"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/policy"
)

func TestReportOutlivesItsWitnesses(t *testing.T) {
	s := eventful(t)
	d, size := s.january(), s.Head().Size
	next := testkit.NewKey("next.example")
	s.Witnesses = []testkit.Key{next}
	later := *s.policy
	later.Logs = []policy.Ranged[*policy.Log]{{Value: s.Policy, Until: size}, {From: size - 1,
		Value: testkit.Must(policy.ParseLog(fmt.Appendf(nil, "log %s\nwitness next %s\nquorum next\n", s.Key.VerifierKey, next.WitnessKey)))}}
	equal(t, "confirmed", s.check(d, Checker{Policy: &later}).Confirmed, true)

	unread := func(what string, p *policy.Policy) {
		t.Helper()
		_, err := Checker{Log: s.Files(), Policy: p}.Check(t.Context(), testkit.Must(parse(signed(t, d, htmlKind))))
		if !errors.Is(err, ErrUnread) {
			t.Errorf("%s: got %v", what, err)
		}
	}
	unread("under the earlier policy", s.policy)
	d.Checkpoint = string(s.Key.SignCheckpoint(s.Head()))
	unread("a report that never had its quorum", &later)
}
