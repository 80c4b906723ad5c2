package ingest

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/ingest/client"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log/server"
	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

func (w *world) wantRefusal(leaf []byte, reason pb.RefusalReason, text string) {
	w.Helper()
	_, err := client.New(w.conn).Submit(w.ctx, leaf)
	if refused, ok := errors.AsType[*client.RefusedError](err); !ok || refused.Reason != reason || !strings.Contains(refused.Message, text) {
		w.Errorf("got %v, want %v with %q", err, reason, text)
	}
}

func extended(body entry.Body, id uint16) *entry.Entry {
	return testkit.Must(entry.SignExtended(testkit.Origin, body, []entry.Extension{{ID: id}}, provider.Private))
}

func TestRefusals(t *testing.T) {
	w := readyWorld(t)
	declared, enrolled := w.enrol()
	fresh, uncosigned := w.checkpoint(0), w.logKey.SignCheckpoint(entry.Head{})
	refuses := func(e *entry.Entry, reason pb.RefusalReason, text string) {
		t.Helper()
		w.wantRefusal(e.Leaf, reason, text)
	}

	w.wantRefusal(nil, invalid, "bad encoding")
	w.wantRefusal(forged(declared), invalid, "bad signature")
	refuses(testkit.Must(entry.Sign("another.example/log", declaration("chat"), provider.Private)), invalid, "another log")
	refuses(sign(&entry.Unknown{Code: 0x10}, provider), invalid, "type 0x10")
	refuses(sign(&entry.Unknown{Code: 0x90}, provider), invalid, "type 0x90")
	refuses(extended(declaration("chat"), 0x8001), invalid, "critical extension")

	refuses(sign(declaration("chat"), stranger), unauthorized, "not a provider")
	refuses(sign(declaration("unlisted"), provider), unauthorized, "not a provider")
	refuses(sign(&entry.Standalone{Service: "other", System: "s", Platform: "p"}, provider), unauthorized, "not a provider")

	refuses(sign(&entry.Nonce{Checkpoint: fresh}, provider), unauthorized, "not a verifier")
	refuses(sign(&entry.Nonce{Checkpoint: uncosigned}, verifier), invalid, "quorum")
	refuses(sign(&entry.Nonce{Checkpoint: []byte("\xff\n\n")}, verifier), invalid, "checkpoint")

	refuses(sign(enrolment(entry.Hash{1}, fresh), instanceKey, enrolmentKey), unknownReference, "declaration")
	refuses(sign(enrolment(enrolled.ID, fresh), stranger, instanceKey), unknownReference, "declaration")
	refuses(sign(enrolment(declared.ID, fresh), enrolmentKey, stranger), unauthorized, "requires key")
	refuses(sign(enrolment(declared.ID, uncosigned), instanceKey, enrolmentKey), invalid, "quorum")
	refuses(sign(enrolment(declared.ID, w.checkpoint(51*time.Minute)), instanceKey, enrolmentKey), stale, "enrol again")

	refuses(sign(batch(entry.Hash{1}, 0), instanceKey), unknownReference, "enrolment")
	refuses(sign(batch(declared.ID, 0), enrolmentKey), unknownReference, "enrolment")
	refuses(sign(batch(enrolled.ID, 0), enrolmentKey), unauthorized, "requires key")
	w.wantSize(2)
}

func TestWhatIsAuthenticIsNotJudged(t *testing.T) {
	w := readyWorld(t)
	declared, enrolled := w.enrol() // Its declaration expired in 1970, and it has no evidence.
	for i, e := range []*entry.Entry{
		sign(enrolment(declared.ID, w.checkpoint(49*time.Minute)), stranger, enrolmentKey),
		sign(&entry.Nonce{Checkpoint: w.checkpoint(24 * time.Hour)}, verifier),
		sign(&entry.Batch{Instance: enrolled.ID, Number: 3, Final: true}, instanceKey),
		sign(batch(enrolled.ID, 7, 100), instanceKey),
		sign(batch(enrolled.ID, 7, 100, 101), instanceKey),
		extended(declaration("chat"), 1),
		numbered(0),
	} {
		if index := w.submit(e); index != uint64(2+i) {
			t.Errorf("entry %d is at %d", i, index)
		}
	}
}

func TestStalenessAlsoGoesByTheWitnesses(t *testing.T) {
	w := readyWorld(t)
	ahead := &Service{cfg: w.service.cfg}
	ahead.view.Store(&view{Published: &server.Published{Checkpoint: testkit.Must(w.policy.Open(w.checkpoint(-time.Hour)))}})
	if refused := ahead.judgeAge(enrolment(entry.Hash{}, w.checkpoint(0))); refused.GetReason() != stale {
		t.Fatalf("with the local clock an hour behind: got %v", refused)
	}
}

func TestADuplicateIsAnsweredWhateverThePolicySaysNow(t *testing.T) {
	w := readyWorld(t)
	declared, _ := w.enrol()
	old := sign(enrolment(declared.ID, w.checkpoint(2*time.Hour)), stranger, enrolmentKey)
	w.smuggle(old.Leaf)
	w.restart(func(c *Config) { c.Providers = nil })
	if w.submit(old) != 2 {
		t.Error("the stale enrolment has moved")
	}
	proof := testkit.Must(client.New(w.conn).Submit(w.ctx, declared.Leaf))
	if w.verify(proof) != 0 || testkit.Must(w.policy.Open(proof.Checkpoint)).Size != 3 {
		t.Errorf("got entry %d under:\n%s", proof.Index, proof.Checkpoint)
	}
	w.wantSize(3)
}

func TestSmuggledLeavesPoisonNothing(t *testing.T) {
	w := readyWorld(t)
	declared, enrolled := w.enrol()
	honest := sign(batch(enrolled.ID, 0, 0), instanceKey)
	unauthorised := sign(enrolment(declared.ID, w.checkpoint(0)), stranger, stranger)
	w.smuggle(nil, []byte("garbage"), forged(honest), declared.Leaf, unauthorised.Leaf,
		sign(batch(enrolled.ID, 0, 0), stranger).Leaf,
		sign(&entry.Batch{Instance: enrolled.ID, Final: true}, stranger).Leaf)

	w.wantStatus(enrolled.ID, 0, pb.LookupStatus_LOOKUP_STATUS_PENDING)
	w.wantRefusal(sign(batch(unauthorised.ID, 0), stranger).Leaf, unknownReference, "enrolment")
	if index := w.submit(honest); index != 9 {
		t.Errorf("the honest batch is at %d", index)
	}
	w.smuggle(honest.Leaf)
	if w.submit(honest) != 9 || w.submit(declared) != 0 || w.batchOf(enrolled.ID, 0) != 9 {
		t.Error("a later copy has replaced the first")
	}
}

func TestAForgedCopyDoesNotLandForAnEntryInFlight(t *testing.T) {
	w := readyWorld(t)
	e := numbered(1)
	w.witnessDown.Store(true)
	w.check(w.log.Add(w.ctx, forged(e))())
	stream := w.stream()
	w.send(stream, 0, e)
	w.wantAccepted(stream, 0)
	w.witnessDown.Store(false)
	if index := w.wantIncluded(stream, 0, e); index != 1 {
		t.Fatalf("the entry is at %d", index)
	}
}

func TestAnEntryInFlightLandsAtItsFirstCopy(t *testing.T) {
	w := readyWorld(t)
	e := numbered(1)
	w.witnessDown.Store(true)
	w.check(w.log.Add(w.ctx, e.Leaf)())
	stream := w.stream()
	w.send(stream, 0, e)
	w.wantAccepted(stream, 0)
	w.wantSize(2)
	w.witnessDown.Store(false)
	if index := w.wantIncluded(stream, 0, e); index != 0 || w.submit(e) != 0 {
		t.Fatalf("the entry is at %d", index)
	}
}
