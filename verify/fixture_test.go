package verify_test

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/policy"
	"github.com/rollcall-log/rollcall/verify"
)

const (
	requestBody = `{"model":"big","messages":[{"role":"user","content":"my question"}]}`
	plainBody   = `{"choices":[{"index":0,"message":{"role":"assistant","content":"the answer"}}]}` + "\n"
	firstEvent  = `data: {"choices":[{"index":0,"delta":{"content":"the answer"}}]}` + "\n\n"
	lastEvent   = "data: [DONE]\n\n"

	passes verify.Subject = ""
)

// A script says how the story departs from the honest one. Each step may be nil.
type script struct {
	stream      bool
	declaration func(*story, *entry.Declaration)
	enrolment   func(*story, *entry.Enrolment)
	// serve runs just before the receipt is signed.
	serve func(*story)
	batch func(*story, *entry.Batch)
}

// A story is one request, from its declaration to its proof.
type story struct {
	log      *testkit.Log
	provider *testkit.Provider
	policy   *policy.Policy

	declaration, batch *entry.Entry
	instance           testkit.Instance
	head               entry.Head
	parts              []entry.Part
	receipt            *entry.Receipt

	proof  *entry.Proof
	bodies verify.Bodies
}

func run[T any](step func(*story, T), s *story, v T) T {
	if step != nil {
		step(s, v)
	}
	return v
}

func (sc script) play() *story {
	s := &story{log: testkit.NewLog(3), provider: testkit.NewProvider("provider.example", "chat.example")}
	s.policy = s.log.Trust(s.provider)
	s.pad(2)
	s.declaration = s.log.Add(run(sc.declaration, s, s.provider.Declaration(s.log)), s.provider.Key)
	s.pad(1)
	key, enrolment := s.provider.Enrolment(s.log, s.declaration)
	s.instance.Key = key
	run(sc.enrolment, s, enrolment)
	s.instance.Enrolment = s.log.Add(enrolment, s.instance.Key, s.provider.EnrolmentKey)
	s.pad(1)

	s.bodies = verify.Bodies{Request: []byte(requestBody), Response: []byte(plainBody)}
	if sc.stream {
		s.bodies.Response = []byte(firstEvent + lastEvent)
	}
	s.head, s.parts = s.log.Head(), partsOf(s.bodies, sc.stream)
	if sc.serve != nil {
		sc.serve(s)
	}
	s.receipt = s.sign(1, entry.Served)
	if sc.stream {
		s.bodies.Response = entry.JoinStream(s.bodies.Response, s.receipt)
	}

	batch := s.instance.Batch(s.log, 4, 0, 1, 2)
	batch.Records[1] = s.receipt.Record
	run(sc.batch, s, batch)
	s.batch = s.log.Add(batch, s.instance.Key)
	s.pad(1)
	s.proof = s.prove()
	return s
}

func partsOf(b verify.Bodies, stream bool) []entry.Part {
	details := entry.Details{Model: "big", Verdicts: []entry.Verdict{{Safeguard: "rules", On: "prompt", Result: "pass"}}}
	return []entry.Part{
		entry.NewPart(entry.PartPrompt, []byte(chat.Completions.Layout), testkit.Must(chat.Completions.Prompt(b.Request))),
		entry.NewPart(entry.PartReply, []byte(chat.Completions.Layout), testkit.Must(chat.Completions.Reply(b.Response, stream))),
		entry.NewPart(entry.PartRequest, testkit.Must(entry.RequestMeta{Method: "POST", Target: "/v1/chat/completions", Nonce: "my-own-nonce"}.Marshal()), b.Request),
		entry.NewPart(entry.PartResponse, entry.ResponseMeta{Status: 200, Stream: stream}.Marshal(), b.Response),
		entry.NewPart(entry.PartDetails, testkit.Must(details.Marshal()), nil),
	}
}

// pad appends leaves that are no entries, as a hostile log may.
func (s *story) pad(n int) {
	for range n {
		s.log.Append(fmt.Append(nil, "other ", len(s.log.Leaves)))
	}
}

func (s *story) sign(ticket uint64, outcome entry.Outcome) *entry.Receipt {
	record := entry.Record{Ticket: ticket, Kind: entry.Inference, Outcome: outcome}
	return testkit.Must(entry.SignReceipt(s.instance.Key.Private, s.instance.Enrolment.ID, record, s.head, s.parts))
}

func (s *story) inclusion(e *entry.Entry) *entry.Inclusion {
	for i, leaf := range s.log.Leaves {
		if bytes.Equal(leaf, e.Leaf) {
			return s.log.Inclusion(uint64(i), s.log.Head().Size, s.log.Checkpoint())
		}
	}
	panic("the entry is not in the log")
}

func (s *story) prove() *entry.Proof {
	return &entry.Proof{Receipt: s.receipt, Batch: s.inclusion(s.batch), Enrolment: s.inclusion(s.instance.Enrolment), Declaration: s.inclusion(s.declaration)}
}

func (s *story) setCheckpoint(signed []byte) {
	s.proof.Batch.Checkpoint, s.proof.Enrolment.Checkpoint, s.proof.Declaration.Checkpoint = signed, signed, signed
}

func (s *story) cosignedBy(witnesses ...testkit.Key) []byte {
	signed := s.log.Key.SignCheckpoint(s.log.Head())
	for _, w := range witnesses {
		signed = w.Cosign(signed, s.log.Now)
	}
	return signed
}

func (s *story) check() (*verify.Result, error) { return verify.Check(s.policy, s.proof, s.bodies) }

func (s *story) expect(t *testing.T, name string, want verify.Subject) {
	t.Helper()
	_ = s.outcome(t, name, want)
}

// outcome is like expect, and returns the error for a closer look.
func (s *story) outcome(t *testing.T, name string, want verify.Subject) error {
	t.Helper()
	result, err := s.check()
	if subjectOf(err) != want || (result == nil) == (err == nil) {
		t.Errorf("%s: got %v, want the subject %q", name, err, want)
	}
	return err
}

func subjectOf(err error) verify.Subject {
	if failure, ok := errors.AsType[*verify.Error](err); ok {
		return failure.Subject
	} else if err != nil {
		return "not a failed check"
	}
	return passes
}

// eachByte calls try while each byte in turn has one bit changed.
func eachByte(data []byte, try func(i int)) {
	for i := range data {
		data[i] ^= 1 << (i % 8)
		try(i)
		data[i] ^= 1 << (i % 8)
	}
}
