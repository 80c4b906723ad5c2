package entry_test

import (
	"bytes"
	"crypto/ed25519"
	"reflect"
	"slices"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// checkLeaf fails if a leaf parses and is not what signing its content gives.
func checkLeaf(t *testing.T, leaf []byte) {
	e, err := entry.Parse(origin, leaf)
	if err != nil {
		return
	}
	again, err := entry.SignExtended(origin, e.Body, e.Extensions, privateKeys(e)...)
	if err != nil || !bytes.Equal(again.Leaf, leaf) {
		t.Fatalf("the %v parses, and does not re-encode to the same bytes: %v", e.Body.Type(), err)
	}
}

// fuzzBody signs each input as a body, so that the search does not stop at the signature.
func fuzzBody(f *testing.F, seeds ...*entry.Entry) {
	for _, e := range seeds {
		f.Add(envelopeOf(e).body)
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		v := envelopeOf(seeds[0])
		v.body = body
		checkLeaf(t, v.leaf())
	})
}

func FuzzDeclaration(f *testing.F) { fuzzBody(f, sample.declaration, sample.hidden, sample.monitored) }
func FuzzNonce(f *testing.F)       { fuzzBody(f, sample.nonce) }
func FuzzEnrolment(f *testing.F)   { fuzzBody(f, sample.enrolment, sample.attached) }
func FuzzBatch(f *testing.F)       { fuzzBody(f, sample.batch, sample.final, sample.tallied) }
func FuzzBlob(f *testing.F)        { fuzzBody(f, sample.blob) }
func FuzzRuling(f *testing.F)      { fuzzBody(f, sample.approval, sample.release, sample.revocation) }
func FuzzStandalone(f *testing.F)  { fuzzBody(f, sample.standalone) }

func FuzzRecord(f *testing.F) {
	const recordSize = 40
	one := batchOf(1)
	one.Admitted = entry.MaxTickets
	v := envelopeOf(testkit.Must(entry.Sign(origin, one, instance.Private)))
	header := v.body[:len(v.body)-recordSize-1]
	f.Add(v.body[len(header):][:recordSize])
	f.Fuzz(func(t *testing.T, record []byte) {
		v.body = slices.Concat(header, record, []byte{0})
		checkLeaf(t, v.leaf())
	})
}

func FuzzEnvelope(f *testing.F) {
	for _, e := range sample.entries() {
		f.Add(e.Leaf)
	}
	f.Fuzz(func(t *testing.T, leaf []byte) {
		e, err := entry.ParseUnverified(origin, leaf)
		if err != nil {
			return
		}
		// Signing reads only the public half into the envelope, and the identity covers all but the signatures.
		var keys []ed25519.PrivateKey
		for _, public := range e.Signers {
			keys = append(keys, slices.Concat(provider.Private.Seed(), public[:]))
		}
		const signaturesSize = 8 * 64
		again, err := entry.SignExtended(origin, e.Body, e.Extensions, keys...)
		if len(leaf) <= entry.MaxSize-signaturesSize && (err != nil || again.ID != e.ID) {
			t.Fatalf("the entry parses, and does not re-encode to the same identity: %v", err)
		}
	})
}

func FuzzReceipt(f *testing.F) {
	f.Add(sample.receipt.Marshal())
	f.Add(withoutOpenings(sample.receipt).Marshal())
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := entry.ParseReceipt(data)
		if err != nil {
			return
		}
		if !bytes.Equal(r.Marshal(), data) {
			t.Fatalf("re-encoded as %x", r.Marshal())
		}
		if r.Verify(instance.Public) == nil && !reflect.DeepEqual(withoutOpenings(r), withoutOpenings(sample.receipt)) {
			t.Fatal("a receipt that was never signed verifies")
		}
	})
}

func FuzzMeta(f *testing.F) {
	for _, p := range sample.receipt.Parts {
		f.Add(p.Opening.Meta)
	}
	f.Fuzz(func(t *testing.T, meta []byte) {
		if m, err := entry.ParseRequestMeta(meta); err == nil && !bytes.Equal(testkit.Must(m.Marshal()), meta) {
			t.Fatalf("%+v re-encodes differently", m)
		}
		if m, err := entry.ParseResponseMeta(meta); err == nil && !bytes.Equal(m.Marshal(), meta) {
			t.Fatalf("%+v re-encodes differently", m)
		}
		if d, err := entry.ParseDetails(meta); err == nil {
			if again := testkit.Must(entry.ParseDetails(testkit.Must(d.Marshal()))); again.Model != d.Model || !slices.Equal(again.Verdicts, d.Verdicts) {
				t.Fatalf("%+v comes back as %+v", d, again)
			}
		}
	})
}

func FuzzStreamLine(f *testing.F) {
	f.Add(entry.JoinStream(sample.bodies[entry.PartResponse], sample.receipt))
	f.Add(entry.JoinStream([]byte("data: [DONE]\n\n"), withoutOpenings(sample.receipt)))
	f.Fuzz(func(t *testing.T, stream []byte) {
		if body, r, err := entry.SplitStream(stream); err == nil && !bytes.Equal(entry.JoinStream(body, r), stream) {
			t.Fatalf("re-encoded as %q", entry.JoinStream(body, r))
		}
	})
}

func FuzzInclusion(f *testing.F) {
	f.Add(testkit.Must(sample.proof.Batch.MarshalText()))
	f.Add(testkit.Must(new(entry.Inclusion).MarshalText()))
	f.Fuzz(func(t *testing.T, text []byte) {
		var p entry.Inclusion
		if p.UnmarshalText(text) != nil {
			return
		}
		if again := testkit.Must(p.MarshalText()); !bytes.Equal(again, text) {
			t.Fatalf("re-encoded as %q", again)
		}
		if p.Verify(sample.log.Head()) == nil && !bytes.Equal(p.Leaf, sample.log.Leaves[p.Index]) {
			t.Fatal("proved a leaf that is not in the log")
		}
	})
}

// JSON may be spaced and ordered freely, so it is the re-encoded file that must come back byte for byte.
func FuzzProof(f *testing.F) {
	f.Add(testkit.Must(sample.proof.Marshal()))
	f.Add(testkit.Must(sample.standaloneProof.Marshal()))
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := entry.ParseProof(data)
		if err != nil {
			return
		}
		file := testkit.Must(p.Marshal())
		if again := testkit.Must(testkit.Must(entry.ParseProof(file)).Marshal()); !bytes.Equal(again, file) {
			t.Fatalf("%s\nre-encoded as\n%s", file, again)
		}
	})
}
