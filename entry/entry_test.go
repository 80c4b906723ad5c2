package entry_test

import (
	"bytes"
	"crypto/ed25519"
	"encoding"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/edwards25519"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func privateKeys(e *entry.Entry) (keys []ed25519.PrivateKey) {
	for _, public := range e.Signers {
		keys = append(keys, keyOf(public).Private)
	}
	return keys
}

func TestRoundTrip(t *testing.T) {
	head := entry.Head{Size: math.MaxUint64, Root: hash("root")}
	for _, body := range []entry.Body{
		&entry.Declaration{
			Service: "s", Serial: math.MaxUint64, Expiry: time.Unix(5, 0).UTC(), EnrolmentKey: enroller.Public, LogPolicy: []byte("p"),
			Window: math.MaxUint32, LongestRequest: time.Second, AnswerInterval: time.Minute, Lifetime: time.Hour, Strict: true, Approvers: []entry.PublicKey{regulator.Public},
			Models:     []entry.Component{{"m", entry.Asserted, hash("m")}},
			Safeguards: []entry.Component{{"z", entry.Measured, hash("z")}, {"a", entry.Asserted, entry.Hash{}}},
			Config:     bytes.Repeat([]byte{1}, 32), ConfigHidden: true,
		},
		&entry.Declaration{
			Service: "s", Expiry: time.Unix(0, 0).UTC(), EnrolmentKey: enroller.Public, Window: 1, LongestRequest: time.Second, AnswerInterval: time.Second, Lifetime: time.Second,
			Models: []entry.Component{{"model-1", entry.Asserted, hash("weights")}}, Unchecked: []string{"a", "b"}, Evaluations: []entry.Evaluation{newEvaluation()}, Plan: newPlan(),
		},
		&entry.Batch{Admitted: entry.MaxTickets, Tally: &entry.Tally{Through: entry.MaxTickets, Counted: 1 << 47, Unanswered: 1<<47 - 1, Yes: []uint64{1 << 47, 0}}},
		&entry.Nonce{Random: hash("r"), Checkpoint: []byte("c")},
		&entry.Enrolment{Declaration: hash("d"), Checkpoint: []byte("c"), Platform: "p", Evidence: []byte("e")},
		&entry.Batch{Instance: hash("i"), Number: math.MaxUint64, Head: head, Admitted: entry.MaxTickets, Final: true, Records: []entry.Record{
			{0, entry.Inference, entry.Served, hash("a")}, {entry.MaxTickets - 1, entry.TaskEnd, entry.Aborted, hash("b")},
		}},
		&entry.Standalone{Service: "s", System: "y", Platform: "p", Evidence: []byte("e")},
		&entry.Unknown{Code: 0x87, Data: []byte("d")},
	} {
		keys, signers := []ed25519.PrivateKey{instance.Private}, []entry.PublicKey{instance.Public}
		if body.Type() == entry.TypeEnrolment {
			keys, signers = append(keys, enroller.Private), append(signers, enroller.Public)
		}
		signed := testkit.Must(entry.Sign(origin, body, keys...))
		got, err := entry.Parse(origin, signed.Leaf)
		if err != nil || !reflect.DeepEqual(got.Body, body) || got.ID != signed.ID || !slices.Equal(got.Signers, signers) {
			t.Errorf("%v: got %+v, %v", body.Type(), got, err)
		}
		if !bytes.Equal(envelopeOf(signed).leaf(), signed.Leaf) {
			t.Errorf("%v: the second encoder disagrees", body.Type())
		}
	}
}

func TestAnyDamageToAnEntryIsRefused(t *testing.T) {
	for _, e := range sample.entries() {
		t.Run(e.Body.Type().String(), func(t *testing.T) {
			t.Parallel()
			if got, err := entry.Parse(origin, e.Leaf); err != nil || got.Understood() != nil {
				t.Fatalf("the undamaged entry fails: %v", err)
			}
			damaged(e.Leaf, func(what string, at int, leaf []byte) {
				if _, err := entry.Parse(origin, leaf); err == nil {
					t.Fatalf("passed with %s at byte %d", what, at)
				}
			})
		})
	}
}

func TestInvalidEntries(t *testing.T) {
	for _, c := range invalidEntries() {
		t.Run(c.Reason, func(t *testing.T) {
			e, err := entry.Parse(origin, c.Bytes)
			if err == nil {
				err = e.Understood()
			}
			expectError(t, err, results[c.Result], c.says)
		})
	}
}

func TestIdentity(t *testing.T) {
	e := sample.standalone
	for what, other := range map[string]*entry.Entry{
		"origin":    testkit.Must(entry.Sign(origin+"2", e.Body, provider.Private)),
		"signer":    testkit.Must(entry.Sign(origin, e.Body, regulator.Private)),
		"extension": sample.extended,
	} {
		if other.ID == e.ID {
			t.Errorf("the identity does not cover the %s", what)
		}
	}
	if other, err := entry.ParseUnverified(origin, patched(e.Leaf, -64, make([]byte, 64)...)); err != nil || other.ID != e.ID {
		t.Errorf("the identity depends on the signature, or %v", err)
	}
}

func TestUnknownItemsAreKept(t *testing.T) {
	e := testkit.Must(entry.Parse(origin, sample.extended.Leaf))
	if want := []entry.Extension{{ID: 1, Data: []byte("one")}, {ID: 0x7fff}}; !reflect.DeepEqual(e.Extensions, want) {
		t.Errorf("got the extensions %v", e.Extensions)
	}
	// The same low bits with the other critical bit are another type.
	for code, critical := range map[entry.Type]bool{0x00: false, 0x04: false, 0x80: true, 0x05: false, 0x06: false, 0x87: true} {
		e := testkit.Must(entry.Parse(origin, newEnvelope(code, []byte("x"), provider).leaf()))
		if _, unknown := e.Body.(*entry.Unknown); !unknown || code.Critical() != critical || (e.Understood() != nil) != critical {
			t.Errorf("type %#x gives %T and %v", uint8(code), e.Body, e.Understood())
		}
	}
}

func TestWeakKeys(t *testing.T) {
	// The multiples of a point of order 8 are all the points of small order.
	generator := testkit.Must(new(edwards25519.Point).SetBytes(fromHex("26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05")))
	seen := map[entry.PublicKey]bool{}
	for point := edwards25519.NewIdentityPoint(); !seen[entry.PublicKey(point.Bytes())]; point.Add(point, generator) {
		key := entry.PublicKey(point.Bytes())
		seen[key] = true
		expectError(t, key.Check(), nil, "small order")
		// Where x is 0, the other sign is a second encoding.
		key[31] ^= 0x80
		expectError(t, key.Check(), nil, "the key")
	}
	if len(seen) != 8 {
		t.Errorf("tried %d points, want 8", len(seen))
	}
	for y := range byte(19) {
		for _, last := range []byte{0x7f, 0xff} {
			key := unreducedKey
			key[0], key[31] = 0xed+y, last
			expectError(t, key.Check(), nil, "not a canonical")
		}
	}
	if err := (entry.PublicKey{3}).Check(); err != nil {
		t.Errorf("the reduced form of unreducedKey fails: %v", err)
	}
}

func TestLimits(t *testing.T) {
	declaration := func(change func(*entry.Declaration)) entry.Body {
		d := *sample.declaration.Body.(*entry.Declaration)
		change(&d)
		return &d
	}
	const overhead = 109
	sized := func(size int) entry.Body { return &entry.Unknown{Code: 0x7f, Data: make([]byte, size-overhead)} }
	component := []entry.Component{{Name: "c", Binding: entry.Asserted}}
	for name, c := range map[string]struct {
		limit int64
		body  func(n int64) entry.Body
		says  string
	}{
		"leaf":     {entry.MaxSize, func(n int64) entry.Body { return sized(int(n)) }, "over the limit"},
		"records":  {entry.MaxRecords, func(n int64) entry.Body { return batchOf(int(n)) }, "at most 400"},
		"admitted": {entry.MaxTickets, func(n int64) entry.Body { return &entry.Batch{Admitted: uint64(n)} }, "tickets"},
		"name": {255, func(n int64) entry.Body {
			return &entry.Standalone{Service: "s", System: strings.Repeat("y", int(n)), Platform: "p"}
		}, "255 bytes"},
		"models": {64, func(n int64) entry.Body {
			return declaration(func(d *entry.Declaration) { d.Models = slices.Repeat(component, int(n)) })
		}, "limit of 64"},
		"safeguards": {64, func(n int64) entry.Body {
			return declaration(func(d *entry.Declaration) { d.Safeguards = slices.Repeat(component, int(n)) })
		}, "limit of 64"},
		"unchecked": {16, func(n int64) entry.Body {
			return declaration(func(d *entry.Declaration) { d.Unchecked = strings.Split("abcdefghijklmnopq"[:n], "") })
		}, "limit of 16"},
		"evaluations": {entry.MaxEvaluations, func(n int64) entry.Body {
			d := *sample.monitored.Body.(*entry.Declaration)
			d.Evaluations = slices.Repeat(d.Evaluations, int(n))
			return &d
		}, "limit of 32"},
		"questions": {entry.MaxQuestions, func(n int64) entry.Body {
			return planned(func(p *entry.Plan) {
				p.Questions = nil
				for _, name := range strings.Split("abcdefghijklmnopq"[:n], "") {
					p.Questions = append(p.Questions, entry.Question{Name: name, Text: "?"})
				}
			})
		}, "1 to 16 questions"},
		"question": {1024, func(n int64) entry.Body {
			return planned(func(p *entry.Plan) { p.Questions[0].Text = strings.Repeat("?", int(n)) })
		}, "1024 bytes"},
		"approvers": {16, func(n int64) entry.Body {
			return declaration(func(d *entry.Declaration) {
				d.Approvers = nil
				for i := range byte(n) {
					d.Approvers = append(d.Approvers, entry.PublicKeyOf(ed25519.NewKeyFromSeed(bytes.Repeat([]byte{i}, ed25519.SeedSize))))
				}
			})
		}, "limit of 16"},
		"APIs of a plan": {16, func(n int64) entry.Body {
			return planned(func(p *entry.Plan) { p.APIs = strings.Split("abcdefghijklmnopq"[:n], "") })
		}, "limit of 16"},
		"models of a plan": {64, func(n int64) entry.Body {
			d := *sample.monitored.Body.(*entry.Declaration)
			plan := *d.Plan
			d.Plan, d.Models, d.Evaluations, plan.Models = &plan, nil, nil, nil
			for i := range byte(n) {
				name := string('0' + i)
				d.Models, plan.Models = append(d.Models, entry.Component{Name: name, Binding: entry.Asserted}), append(plan.Models, name)
			}
			return &d
		}, "a plan's models are 65"},
		"registers": {16, func(n int64) entry.Body {
			registers := map[string][]byte{}
			for _, name := range "abcdefghijklmnopq"[:n] {
				registers[string(name)] = []byte{1}
			}
			return &entry.Ruling{Revokes: true, Subject: entry.Subject{Kind: entry.SubjectMeasurement, Platform: "p", Registers: registers}}
		}, "1 to 16"},
		"tally": {entry.MaxQuestions, func(n int64) entry.Body { return &entry.Batch{Tally: &entry.Tally{Yes: make([]uint64, n)}} }, "1 to 16"},
		"expiry": {253402300799, func(n int64) entry.Body {
			return declaration(func(d *entry.Declaration) { d.Expiry = time.Unix(n, 0) })
		}, "9999"},
		"lifetime": {math.MaxUint32, func(n int64) entry.Body {
			return declaration(func(d *entry.Declaration) { d.Lifetime = time.Duration(n) * time.Millisecond })
		}, "49 days"},
	} {
		t.Run(name, func(t *testing.T) {
			testkit.Must(entry.Parse(origin, testkit.Must(entry.Sign(origin, c.body(c.limit), provider.Private)).Leaf))
			_, err := entry.Sign(origin, c.body(c.limit+1), provider.Private)
			expectError(t, err, nil, c.says)
		})
	}

	for says, body := range map[string]entry.Body{
		"for one entry":      &entry.Nonce{Checkpoint: make([]byte, 1<<16)},
		"over the limit":     sized(1 << 17),
		"1970":               declaration(func(d *entry.Declaration) { d.Expiry = time.Time{} }),
		"whole milliseconds": declaration(func(d *entry.Declaration) { d.AnswerInterval = 1500 * time.Microsecond }),
		"small order":        declaration(func(d *entry.Declaration) { d.EnrolmentKey = entry.PublicKey{} }),
	} {
		_, err := entry.Sign(origin, body, provider.Private)
		expectError(t, err, nil, says)
	}
	_, err := entry.Parse(origin, newEnvelope(0x7f, make([]byte, entry.MaxSize-overhead+1), provider).leaf())
	expectError(t, err, entry.ErrMalformed, "65536 bytes")

	full := batchOf(entry.MaxRecords)
	over := envelopeOf(testkit.Must(entry.Sign(origin, full, instance.Private)))
	full.Tally = &entry.Tally{Yes: make([]uint64, entry.MaxQuestions)}
	if size := len(testkit.Must(entry.Sign(origin, full, instance.Private)).Leaf); size > 16<<10 {
		t.Errorf("a full batch has %d bytes", size)
	}
	end := len(over.body) - 1 // of the records
	over.body = slices.Concat(patched(over.body[:end], 87, u16(401)...), patched(over.body[end-40:], 4, u16(800)...))
	_, err = entry.Parse(origin, over.leaf())
	expectError(t, err, entry.ErrMalformed, "401 records")
}

func TestSignerAndExtensionLimits(t *testing.T) {
	keys := slices.Repeat([]ed25519.PrivateKey{provider.Private}, 9)
	var extensions []entry.Extension
	for id := range uint16(256) {
		extensions = append(extensions, entry.Extension{ID: id})
	}
	body := sample.unknown.Body
	testkit.Must(entry.Parse(origin, testkit.Must(entry.SignExtended(origin, body, extensions[:255], keys[:8]...)).Leaf))
	_, err := entry.Sign(origin, body, keys...)
	expectError(t, err, entry.ErrMalformed, "8 signers")
	_, err = entry.SignExtended(origin, body, extensions, keys[0])
	expectError(t, err, entry.ErrMalformed, "255 extensions")
}

// batchOf has records for the first n even tickets.
func batchOf(n int) *entry.Batch {
	b := &entry.Batch{Admitted: 1000}
	for i := range uint64(n) {
		b.Records = append(b.Records, entry.Record{Ticket: 2 * i, Kind: entry.Inference, Outcome: entry.Served})
	}
	return b
}

func TestBatchRecord(t *testing.T) {
	b := batchOf(5)
	for ticket := range uint64(12) {
		if rec, ok := b.Record(ticket); ok != (ticket%2 == 0 && ticket < 10) || (ok && rec.Ticket != ticket) {
			t.Errorf("ticket %d gives %+v, %v", ticket, rec, ok)
		}
	}
	if head := (entry.Head{Size: 5}); !head.Covers(4) || head.Covers(5) {
		t.Error("a head of size 5 must cover the indexes up to 4")
	}
}

func TestDeclares(t *testing.T) {
	open, hidden := sample.declaration.Body.(*entry.Declaration), sample.hidden.Body.(*entry.Declaration)
	salt := hash("salt of config")
	if !open.Declares(open.Config, entry.Hash{}) || !hidden.Declares(open.Config, salt) {
		t.Error("the declared configuration does not match")
	}
	if open.Declares([]byte("{}"), salt) || hidden.Declares([]byte("{}"), salt) || hidden.Declares(open.Config, entry.Hash{}) || hidden.Declares(hidden.Config, salt) {
		t.Error("another configuration or salt matches")
	}
}

func TestNames(t *testing.T) {
	for name, valid := range map[string]bool{
		"a b/é😀": true, "\u00a0": true, "~": true, "": false, "a\x1f": false, "\x7f": false, "\u009f": false, "\xc3": false, "\xed\xa0\x80": false,
	} {
		if err := entry.CheckName(name); (err == nil) != valid {
			t.Errorf("%q gives %v", name, err)
		}
	}
}

func TestTextForms(t *testing.T) {
	for text, value := range map[string]encoding.TextMarshaler{
		"inference": entry.Inference, "task-end": entry.TaskEnd, "served": entry.Served, "aborted": entry.Aborted, "measured": entry.Measured,
		"01" + strings.Repeat("0", 62): entry.Hash{1}, "ab" + strings.Repeat("0", 62): entry.PublicKey{0xab},
	} {
		parsed := reflect.New(reflect.TypeOf(value))
		unmarshal := parsed.Interface().(encoding.TextUnmarshaler).UnmarshalText
		if err := unmarshal([]byte(text)); err != nil || parsed.Elem().Interface() != value || string(testkit.Must(value.MarshalText())) != text {
			t.Errorf("%q and %v do not correspond: %v", text, value, err)
		}
		for _, bad := range []string{"", text + "0", "x" + text[1:]} {
			if unmarshal([]byte(bad)) == nil {
				t.Errorf("%T accepts %q", value, bad)
			}
		}
	}
}
