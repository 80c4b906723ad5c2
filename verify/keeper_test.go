package verify_test

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/verify"
)

func (r *rig) expectStanding(name string, pending int, codes ...verify.Subject) []verify.Finding {
	r.t.Helper()
	r.transport.Tick(r.t.Context())
	s := r.transport.Confirm(r.t.Context())
	if s.Pending != pending || !slices.EqualFunc(s.Findings, codes, func(f verify.Finding, code verify.Subject) bool { return f.Code == code }) {
		r.t.Fatalf("%s: got %+v, want %d pending and the findings %v", name, s, pending, codes)
	}
	return s.Findings
}

func TestAWithheldRecordIsReportedUntilItTurnsUp(t *testing.T) {
	for _, lookup := range []int32{0, http.StatusAccepted, http.StatusInternalServerError} {
		r := newRig(t, script{}.play())
		r.lookup.Store(lookup)
		got := r.ask()
		r.wait(r.policy.Grace)
		r.expectStanding("within the grace", 1)
		r.restart()
		r.wait(time.Second)
		found := r.expectStanding("after it", 0, verify.UnloggedReceipt)[0]
		kept, err := verify.ReadReceipt(testkit.Must(os.ReadFile(found.File)))
		if err != nil || kept.Base64() != r.last().receipt.Base64() || found.ID != got.header.Get(verify.IDHeader) ||
			strings.Count(r.logged.String(), "code=unlogged-receipt") != 1 {
			t.Errorf("got %+v, %v and the log %s", found, err, &r.logged)
		}
		r.logDown.Store(true)
		r.restart()
		r.expectStanding("after a restart in an outage", 0, verify.UnloggedReceipt)
		r.logDown.Store(false)
		r.flush()
		r.expectStanding("late", 0)
		r.restart()
		r.expectStanding("late, and restarted", 0)
	}
}

func TestAnOutageOrAWrongLookupAccusesNoGuard(t *testing.T) {
	r := newRig(t, script{}.play())
	r.ask()
	r.log.Now = r.log.Now.Add(time.Hour)
	r.expectStanding("a frozen log", 0, verify.StaleLog)
	r.ask()
	r.logDown.Store(true)
	r.wait(time.Hour)
	r.expectStanding("an unreachable log", 0, verify.StaleLog, verify.StaleLog)
	r.logDown.Store(false)
	r.lookup.Store(http.StatusAccepted)
	r.flush()
	r.expectStanding("a lookup that denies what the tiles hold", 0)
}

func TestAContradictedReceiptStrikesItsGuard(t *testing.T) {
	r := newRig(t, script{}.play())
	r.ask()
	r.unlogged[0].Outcome = entry.Blocked
	r.flush()
	found := r.expectStanding("contradicted", 0, verify.Equivocation)[0]
	evidence := testkit.Must(entry.ParseProof(testkit.Must(os.ReadFile(strings.TrimSuffix(found.File, ".txt") + ".json"))))
	if _, err := verify.Check(r.policy, evidence, verify.Bodies{}); subjectOf(err) != verify.Equivocation {
		t.Errorf("the evidence gives %v", err)
	}
	r.expectRefusal("the same guard", "guard_unapproved")
	r.restart()
	r.expectRefusal("after a restart", "guard_unapproved")
	r.expectStanding("after a restart", 0, verify.Equivocation)
}

func TestAReceiptFromAnotherHistoryIsASplitView(t *testing.T) {
	r := newRig(t, script{}.play())
	public := script{}.play()
	r.log.Append([]byte("shown to the guard alone"))
	r.ask()
	public.pad(3)
	public.publishTo(r.logDir)
	r.expectStanding("forked", 0, verify.SplitView)
}

func TestTheBackgroundAsksLessAsAReceiptAges(t *testing.T) {
	r := newRig(t, script{}.play())
	r.ask()
	r.wait(8 * time.Second)
	r.transport.Tick(t.Context())
	r.flush()
	if r.wait(time.Second); r.transport.Tick(t.Context()).Pending != 1 {
		t.Error("it asked again within a quarter of the receipt's age")
	}
	if r.wait(time.Second); r.transport.Tick(t.Context()).Pending != 0 {
		t.Error("it did not ask again")
	}
}

func TestTheFolderSurvivesCrashesAndEditors(t *testing.T) {
	r := newRig(t, script{}.play())
	got := r.ask()
	name := filepath.Join("unconfirmed", got.header.Get(verify.IDHeader)+".txt")
	kept := testkit.Must(os.ReadFile(filepath.Join(r.options.Dir, name)))
	r.flush()
	r.expectStanding("confirmed", 0)

	r.host = func(a *answer) { a.header.Set(verify.IDHeader, got.header.Get(verify.IDHeader)) }
	r.expectRefusal("the ID of a saved proof", "receipt_false")

	for cause, damaged := range map[string][]byte{
		"format":     kept[10:],
		"receipt":    kept[:len(kept)-20],
		"RFC 3339":   bytes.Replace(kept, []byte("Received: "), []byte("Received: x"), 1),
		"one folder": bytes.Replace(kept, []byte(testkit.Origin), []byte("other.example"), 1),
	} {
		writeFile(r.options.Dir, name, damaged)
		r.restart()
		if found := r.expectStanding(cause, 0, verify.Unreadable)[0]; !strings.Contains(found.Detail, cause) || !bytes.Equal(testkit.Must(os.ReadFile(found.File)), damaged) {
			t.Errorf("%s: got %+v", cause, found)
		}
	}
	// A crash left the receipt beside its proof, and half of another file.
	writeFile(r.options.Dir, name, append([]byte("\ufeff"), bytes.ReplaceAll(kept, []byte("\n"), []byte("\r\n"))...))
	writeFile(r.options.Dir, "unconfirmed/.half.txt.123", kept[:20])
	r.restart()
	r.expectStanding("after a crash", 0)
	if r.savedProof(got).Receipt.Record != r.answers[0].receipt.Record {
		t.Error("the proof was replaced")
	}
}

func TestAResponseIsRefusedIfItsReceiptCannotBeKept(t *testing.T) {
	r := newRig(t, script{}.play())
	if err := os.RemoveAll(r.options.Dir); err != nil {
		t.Fatal(err)
	}
	r.expectRefusal("no folder", "not_kept")
}

func TestAFindingOfAnotherPolicyIsJudgedAgain(t *testing.T) {
	r := newRig(t, script{}.play())
	r.ask()
	r.flush()
	service := r.policy.Services[0]
	approved := service.Measurements
	service.Measurements = nil
	r.restart()
	r.expectStanding("an old policy", 0, verify.Unapproved)
	r.restart()
	r.expectStanding("the same one again", 0, verify.Unapproved)
	service.Measurements = approved
	r.restart()
	r.expectStanding("the right one", 0)
}
