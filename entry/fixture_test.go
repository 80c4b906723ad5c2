package entry_test

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence/simulated"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

const origin = testkit.Origin

var (
	provider  = testkit.NewKey("provider.example")
	enroller  = testkit.NewKey("enroller.example")
	instance  = testkit.NewKey("instance.example")
	regulator = testkit.NewKey("regulator.example")
	auditor   = testkit.NewKey("auditor.example")

	sample = newStory()
)

func hash(text string) entry.Hash { return sha256.Sum256([]byte(text)) }

// A story is one streamed response, and a log with every kind of entry around it. Nothing in it is random.
type story struct {
	log                                              *testkit.Log
	declaration, enrolment, nonce, batch, standalone *entry.Entry
	hidden, final, extended, unknown                 *entry.Entry
	blob, attached, approval, release, revocation    *entry.Entry
	monitored, tallied                               *entry.Entry
	receipt                                          *entry.Receipt
	bodies                                           map[string][]byte
	proof, standaloneProof                           *entry.Proof
}

func newStory() *story {
	s := &story{log: testkit.NewLog(3)}
	add := func(body entry.Body, extensions []entry.Extension, keys ...ed25519.PrivateKey) *entry.Entry {
		e := testkit.Must(entry.SignExtended(origin, body, extensions, keys...))
		s.log.Append(e.Leaf)
		s.log.Now = s.log.Now.Add(time.Second)
		return e
	}
	declaration := entry.Declaration{
		Service: "café", Serial: 7, Expiry: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), EnrolmentKey: enroller.Public,
		LogPolicy: s.log.Policy.Marshal(), Window: 512, LongestRequest: time.Minute, AnswerInterval: 1500 * time.Millisecond, Lifetime: 24 * time.Hour,
		Models:     []entry.Component{{Name: "model-1", Binding: entry.Asserted}},
		Safeguards: []entry.Component{{Name: "deny", Binding: entry.Measured, Digest: hash("rules")}},
		Config:     []byte(`{"example":true}`),
	}
	s.declaration = add(&declaration, nil, provider.Private)

	tee := simulated.TEE{Measurement: hash("guard")}
	document := testkit.Must(tee.Attest(entry.UserData(origin, instance.Public, s.declaration.ID, s.log.Head())))
	s.enrolment = add(&entry.Enrolment{Declaration: s.declaration.ID, Checkpoint: s.log.Checkpoint(), Platform: tee.Platform(), Evidence: document},
		nil, instance.Private, enroller.Private)
	s.nonce = add(&entry.Nonce{Random: hash("random"), Checkpoint: s.log.Checkpoint()}, nil, regulator.Private)

	s.bodies = map[string][]byte{
		entry.PartRequest:  []byte(`{"model":"model-1","stream":true,"messages":[{"role":"user","content":"Hi"}]}`),
		entry.PartResponse: []byte("data: {\"choices\":[{\"index\":0,\"delta\":{\"content\":\"Hello\"}}]}\n\ndata: [DONE]\n\n"),
	}
	part := func(name string, meta []byte) entry.Part {
		return (&entry.Opening{Salt: hash("salt of " + name), Meta: meta, BodyHash: sha256.Sum256(s.bodies[name])}).Part(name)
	}
	verdicts := []entry.Verdict{{Safeguard: "deny", On: "prompt", Result: "pass"}, {Safeguard: "deny", On: "reply", Result: "pass"}}
	s.receipt = testkit.Must(entry.SignReceipt(instance.Private, s.enrolment.ID, entry.Record{Ticket: 1, Kind: entry.Inference, Outcome: entry.Served}, s.log.Head(), []entry.Part{
		part(entry.PartRequest, testkit.Must(entry.RequestMeta{Method: "POST", Target: "/v1/chat/completions?a=b", Nonce: "n-1"}.Marshal())),
		part(entry.PartResponse, entry.ResponseMeta{Status: 200, Stream: true}.Marshal()),
		part(entry.PartDetails, testkit.Must(entry.Details{Model: "model-1", Verdicts: verdicts}.Marshal())),
	}))
	records := []entry.Record{{Ticket: 0, Kind: entry.Inference, Outcome: entry.Blocked, Commitment: hash("another")}, s.receipt.Record}
	s.batch = add(&entry.Batch{Instance: s.enrolment.ID, Head: s.log.Head(), Admitted: 2, Records: records}, nil, instance.Private)
	s.standalone = add(&entry.Standalone{Service: "café", System: "example", Platform: tee.Platform(), Evidence: testkit.Must(tee.Attest(hash("data")))},
		nil, provider.Private)

	s.final = add(&entry.Batch{Instance: s.enrolment.ID, Number: 1, Head: s.log.Head(), Admitted: 2, Final: true}, nil, instance.Private)
	digest := entry.ConfigDigest(hash("salt of config"), declaration.Config)
	declaration.Serial, declaration.Strict, declaration.Safeguards, declaration.ConfigHidden, declaration.Config = 8, true, nil, true, digest[:]
	declaration.Approvers = []entry.PublicKey{regulator.Public}
	s.hidden = add(&declaration, nil, provider.Private)
	s.extended = add(s.standalone.Body, []entry.Extension{{ID: 1, Data: []byte("one")}, {ID: 0x7fff}}, provider.Private)
	s.unknown = add(&entry.Unknown{Code: 0x7f, Data: []byte("later")}, nil, provider.Private, enroller.Private, regulator.Private)

	s.blob = add(&entry.Blob{Service: "café", Data: document}, nil, enroller.Private)
	file := entry.File{s.blob.ID}
	s.attached = add(&entry.Enrolment{Declaration: s.hidden.ID, Checkpoint: s.log.Checkpoint(), Platform: "example",
		EvidenceFile: file, Collateral: []entry.File{file, {s.blob.ID, s.blob.ID}}, GPUs: []entry.File{file}}, nil, instance.Private, enroller.Private)
	s.approval = add(&entry.Ruling{Service: "café", Subject: entry.Subject{Kind: entry.SubjectDeclaration, ID: s.declaration.ID}}, nil, regulator.Private)
	s.release = add(&entry.Ruling{Service: "café", From: 1, Subject: measured, Release: "1.0"}, nil, regulator.Private)
	s.revocation = add(&entry.Ruling{Revokes: true, From: 12, Reason: "stolen",
		Subject: entry.Subject{Kind: entry.SubjectChip, Platform: "example", Chip: []byte{1, 2, 3}}}, nil, regulator.Private)

	declaration.Serial, declaration.Models = 9, []entry.Component{{Name: "model-1", Binding: entry.Measured, Digest: hash("weights")}}
	declaration.Unchecked, declaration.Evaluations, declaration.Plan = []string{"audio", "images"}, []entry.Evaluation{newEvaluation()}, newPlan()
	declaration.Agents = &entry.Agents{Catalogue: hash("catalogue"), Planner: entry.Component{Name: "rules", Binding: entry.Measured}}
	s.monitored = add(&declaration, nil, provider.Private)
	s.tallied = add(&entry.Batch{Instance: s.attached.ID, Head: s.log.Head(), Admitted: 30,
		Tally: &entry.Tally{Through: 25, Counted: 20, Unanswered: 1, Yes: []uint64{3, 0}}}, nil, instance.Private)

	include := func(index uint64) *entry.Inclusion {
		return s.log.Inclusion(index, s.log.Head().Size, s.log.Checkpoint())
	}
	s.proof = &entry.Proof{Receipt: s.receipt, Declaration: include(0), Enrolment: include(1), Batch: include(3), Approvals: []*entry.Inclusion{include(11)}, Content: s.bodies}
	s.standaloneProof = &entry.Proof{Standalone: include(4)}
	return s
}

// entries are in the order of the log.
func (s *story) entries() []*entry.Entry {
	return []*entry.Entry{s.declaration, s.enrolment, s.nonce, s.batch, s.standalone, s.final, s.hidden, s.extended, s.unknown,
		s.blob, s.attached, s.approval, s.release, s.revocation, s.monitored, s.tallied}
}

func newEvaluation() entry.Evaluation {
	e := entry.Evaluation{Model: hash("weights"), Name: "refusals", Date: time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC), Result: "passed", Report: hash("report")}
	if err := e.Sign(auditor.Private); err != nil {
		panic(err)
	}
	return e
}

func newPlan() *entry.Plan {
	p := &entry.Plan{
		Service: "café", MinGroup: 10, Method: entry.MethodChat, Classifier: entry.Component{Name: "judge", Binding: entry.Measured, Digest: hash("judge")},
		APIs: []string{"anthropic-messages", "openai-chat"}, Models: []string{"model-1"}, Outcomes: []entry.Outcome{entry.Served, entry.Flagged}, ReadsPrompt: true,
		Questions: []entry.Question{{Name: "medical", Text: "Is it about health?"}, {Name: "lawsuit", Text: "Is it about a court case?"}},
	}
	if err := errors.Join(p.SignAsProvider(provider.Private), p.SignAsVerifier(regulator.Private)); err != nil {
		panic(err)
	}
	return p
}

// An envelope encodes an entry a second way, and will sign what the package would not.
type envelope struct {
	header     string // magic, version and type
	extensions []entry.Extension
	keys       [][]byte // as encoded
	body       []byte
	signers    []testkit.Key
}

func u16(n int) []byte             { return binary.BigEndian.AppendUint16(nil, uint16(n)) }
func bytes16(data []byte) []byte   { return append(u16(len(data)), data...) }
func encodedKey(key []byte) []byte { return append([]byte{1}, bytes16(key)...) }

func newEnvelope(code entry.Type, body []byte, signers ...testkit.Key) envelope {
	e := envelope{header: "RC\x01" + string([]byte{byte(code)}), body: body, signers: signers}
	for _, k := range signers {
		e.keys = append(e.keys, encodedKey(k.Public[:]))
	}
	return e
}

// envelopeOf takes apart an entry that has no extensions.
func envelopeOf(e *entry.Entry) envelope {
	var signers []testkit.Key
	for _, public := range e.Signers {
		signers = append(signers, keyOf(public))
	}
	const keySize, signatureSize = 35, 66
	body := e.Leaf[6+keySize*len(signers)+2 : len(e.Leaf)-signatureSize*len(signers)]
	return newEnvelope(e.Body.Type(), slices.Clone(body), signers...)
}

func keyOf(public entry.PublicKey) testkit.Key {
	keys := []testkit.Key{provider, enroller, instance, regulator}
	return keys[slices.IndexFunc(keys, func(k testkit.Key) bool { return k.Public == public })]
}

func (e envelope) leaf() []byte {
	leaf := append([]byte(e.header), byte(len(e.extensions)))
	for _, x := range e.extensions {
		leaf = slices.Concat(leaf, u16(int(x.ID)), bytes16(x.Data))
	}
	leaf = slices.Concat(leaf, []byte{byte(len(e.keys))}, slices.Concat(e.keys...), bytes16(e.body))
	id := hash("rollcall/entry/v1\n\x00\x00" + string(bytes16([]byte(origin))) + string(leaf))
	for _, k := range e.signers {
		leaf = append(leaf, bytes16(ed25519.Sign(k.Private, append([]byte("rollcall/signature/v1\n"), id[:]...)))...)
	}
	return leaf
}

// damaged calls check with each byte of data changed in two ways, each truncation, and each place for an extra byte.
func damaged(data []byte, check func(what string, at int, data []byte)) {
	for i := range data {
		for _, mask := range []byte{1 << (i % 8), 0xff} {
			changed := slices.Clone(data)
			changed[i] ^= mask
			check("a change", i, changed)
		}
		check("a cut", i, data[:i])
		check("an extra byte", i+1, slices.Concat(data[:i+1], []byte{0}, data[i+1:]))
	}
}

func expectError(t *testing.T, err, class error, says string) {
	t.Helper()
	if err == nil || (class != nil && !errors.Is(err, class)) || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want an error of class %v that says %q", err, class, says)
	}
}
