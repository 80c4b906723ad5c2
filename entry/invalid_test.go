package entry_test

import (
	"bytes"
	"encoding/hex"
	"math/big"
	"slices"

	"filippo.io/edwards25519"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// An invalidCase has one fault. Its signatures are valid unless they are that fault.
type invalidCase struct {
	Reason string `json:"reason"`
	// Result is a key of results.
	Result string   `json:"result"`
	Bytes  hexBytes `json:"bytes"`
	says   string
}

var results = map[string]error{"malformed": entry.ErrMalformed, "signature": entry.ErrSignature, "unsupported": entry.ErrUnsupported, "opening": nil}

func fromHex(text string) []byte { return testkit.Must(hex.DecodeString(text)) }

// patched returns data with some bytes overwritten. A negative offset counts from the end.
func patched(data []byte, at int, with ...byte) []byte {
	data = slices.Clone(data)
	copy(data[(at+len(data))%len(data):], with)
	return data
}

// unreduced adds the group's order to the S of the signature that ends data. The equation still holds.
func unreduced(data []byte) []byte {
	order := new(big.Int).SetBytes(fromHex("1000000000000000000000000000000014def9dea2f79cd65812631a5cf5d3ed"))
	s := slices.Clone(data[len(data)-32:])
	slices.Reverse(s)
	order.Add(order, new(big.Int).SetBytes(s)).FillBytes(s)
	slices.Reverse(s)
	return patched(data, -32, s...)
}

func invalidEntries() []invalidCase {
	edit := func(e *entry.Entry, change func(*envelope)) []byte {
		v := envelopeOf(e)
		change(&v)
		return v.leaf()
	}
	body := func(e *entry.Entry, at int, with ...byte) []byte {
		return edit(e, func(v *envelope) { v.body = patched(v.body, at, with...) })
	}
	monitored := func(old, with string) []byte {
		return edit(sample.monitored, func(v *envelope) { v.body = bytes.Replace(v.body, []byte(old), []byte(with), 1) })
	}
	weights := hash("weights")
	final := func(change func(*envelope)) []byte { return edit(sample.final, change) }
	key := func(encoded []byte) []byte { return final(func(v *envelope) { v.keys[0] = encoded }) }
	neutral := edwards25519.NewIdentityPoint().Bytes()
	// Offsets into the bodies of the sample batch and declaration.
	const admitted, isFinal, count, records = 80, 86, 87, 89
	const through, counted, unanswered, questions = 90, 96, 102, 108
	const expiry, enrolmentKey = 14, 22
	window := enrolmentKey + 35 + 2 + len(sample.log.Policy.Marshal())

	return []invalidCase{
		{"empty", "malformed", []byte{}, "does not start with"},
		{"other magic", "malformed", final(func(v *envelope) { v.header = "RR\x01\x84" }), "does not start with"},
		{"version 0", "malformed", final(func(v *envelope) { v.header = "RC\x00\x84" }), "version 0"},
		{"version 2", "unsupported", final(func(v *envelope) { v.header = "RC\x02\x84" }), "version 2"},
		{"unknown critical type", "unsupported", final(func(v *envelope) { v.header = "RC\x01\xff" }), "critical entry of type 0xff"},
		{"unknown critical extension", "unsupported", final(func(v *envelope) { v.extensions = []entry.Extension{{ID: 0x8000}} }), "extension 0x8000"},
		{"extensions out of order", "malformed", final(func(v *envelope) { v.extensions = []entry.Extension{{ID: 2}, {ID: 1}} }), "ascending"},
		{"an extension twice", "malformed", final(func(v *envelope) { v.extensions = []entry.Extension{{ID: 1}, {ID: 1}} }), "ascending"},
		{"no signer", "malformed", newEnvelope(0x7f, nil).leaf(), "0 signers"},
		{"nine signers", "malformed", newEnvelope(0x7f, nil, slices.Repeat([]testkit.Key{provider}, 9)...).leaf(), "9 signers"},
		{"a batch with two signers", "malformed", newEnvelope(entry.TypeBatch, envelopeOf(sample.final).body, instance, provider).leaf(), "needs 1"},
		{"an enrolment with one signer", "malformed", newEnvelope(entry.TypeEnrolment, envelopeOf(sample.enrolment).body, instance).leaf(), "needs 2"},
		{"key algorithm 0", "malformed", key(patched(encodedKey(instance.Public[:]), 0, 0)), "algorithm 0"},
		{"key algorithm 2", "unsupported", key(patched(encodedKey(instance.Public[:]), 0, 2)), "algorithm 2"},
		{"a key of 31 bytes", "malformed", key(encodedKey(instance.Public[:31])), "31 bytes"},
		{"a key that is not on the curve", "malformed", key(encodedKey(patched(neutral, 0, 2))), "canonical"},
		{"a key whose y is not reduced", "malformed", key(encodedKey(unreducedKey[:])), "canonical"},
		{"a small-order key, with the signature that suits any message", "malformed",
			patched(key(encodedKey(neutral)), -64, append(neutral, make([]byte, 32)...)...), "small order"},
		{"cut short", "malformed", sample.final.Leaf[:len(sample.final.Leaf)-1], "cut short"},
		{"a byte after the signatures", "malformed", append(slices.Clone(sample.final.Leaf), 0), "after its end"},
		{"a byte after the body's fields", "malformed", final(func(v *envelope) { v.body = append(v.body, 0) }), "after its end"},
		{"signed by another key", "signature", final(func(v *envelope) { v.signers[0] = provider }), "was changed"},
		{"signed for another log", "signature", testkit.Must(entry.Sign("other.example/log", sample.final.Body, instance.Private)).Leaf, "another log"},
		{"signatures swapped", "signature", edit(sample.enrolment, func(v *envelope) { slices.Reverse(v.signers) }), "was changed"},
		{"the second signature by another key", "signature", edit(sample.enrolment, func(v *envelope) { v.signers[1] = provider }), "was changed"},
		{"an empty signature", "signature", append(final(func(v *envelope) { v.signers = nil }), 0, 0), "was changed"},
		{"a signature whose S is not reduced", "signature", unreduced(sample.final.Leaf), "was changed"},

		{"batch: a flag of 2", "malformed", body(sample.batch, isFinal, 2), "flag of 2"},
		{"batch: more records counted than held", "malformed", body(sample.batch, count, 0, 3), "cut short"},
		{"batch: a ticket that was not admitted", "malformed", body(sample.batch, admitted+5, 1), "counts only 1"},
		{"batch: a ticket twice", "malformed", body(sample.batch, records+5, 1), "ascending"},
		{"batch: kind 0", "malformed", body(sample.batch, records+6, 0), "kind unknown(0)"},
		{"batch: kind 5", "malformed", body(sample.batch, records+6, 5), "kind unknown(5)"},
		{"batch: outcome 6", "malformed", body(sample.batch, records+7, 6), "outcome unknown(6)"},
		{"tally: a flag of 2", "malformed", body(sample.final, -1, 2), "flag of 2"},
		{"tally: through a ticket that was not admitted", "malformed", body(sample.tallied, through+5, 31), "covers 31 tickets"},
		{"tally: more answered than covered", "malformed", body(sample.tallied, counted+5, 26), "more exchanges"},
		{"tally: more answered and unanswered than covered", "malformed", body(sample.tallied, unanswered+5, 6), "more exchanges"},
		{"tally: more of yes than answered", "malformed", body(sample.tallied, -1, 21), "more answers of yes"},
		{"tally: no question", "malformed", edit(sample.tallied, func(v *envelope) { v.body = append(v.body[:questions], 0) }), "0 questions"},
		{"declaration: a control character in a name", "malformed", body(sample.declaration, 1, '\n'), "control characters"},
		{"declaration: a name that is not UTF-8", "malformed", body(sample.declaration, 1, 0xff), "UTF-8"},
		{"declaration: expiry in the year 10000", "malformed", body(sample.declaration, expiry, fromHex("0000003afff44180")...), "9999"},
		{"declaration: expiry with its top bit set", "malformed", body(sample.declaration, expiry, 0x80), "9999"},
		{"declaration: a small-order enrolment key", "malformed", body(sample.declaration, enrolmentKey+3, neutral...), "small order"},
		{"declaration: window 0", "malformed", body(sample.declaration, window, 0, 0, 0, 0), "window"},
		{"declaration: longest request 0", "malformed", body(sample.declaration, window+4, 0, 0, 0, 0), "time limit"},
		{"declaration: binding 3", "malformed", body(sample.declaration, window+19+len("\x07model-1"), 3), "binding 3"},
		{"declaration: a hidden configuration of 16 bytes", "malformed", body(sample.declaration, -19, 1), "32-byte digest"},
		{"declaration: unchecked kinds out of order", "malformed", monitored("\x05audio", "\x05video"), "ascending"},
		{"declaration: an unchecked kind twice", "malformed", monitored("\x06images", "\x05audio"), "each once"},
		{"evaluation: of a digest that no model has", "malformed", monitored(string(weights[:]), string(make([]byte, 32))), "no declared model"},
		{"evaluation: dated after 9999", "malformed", monitored("refusals\x00", "refusals\x01"), "9999"},
		{"evaluation: an empty result", "malformed", monitored("\x06passed", "\x00"), "result"},
		{"plan: a minimum group of 1", "malformed", monitored("\x0a\x04chat", "\x01\x04chat"), "at least 2"},
		{"plan: APIs out of order", "malformed", monitored("anthropic", "zanthropi"), "ascending"},
		{"plan: a model that is not declared", "malformed", monitored("model-1", "model-2"), "not declared"},
		{"plan: outcomes out of order", "malformed", monitored("model-1\x02\x01\x02", "model-1\x02\x02\x01"), "ascending"},
		{"plan: outcome 6", "malformed", monitored("model-1\x02\x01\x02", "model-1\x02\x01\x06"), "known"},
		{"plan: a classifier that reads nothing", "malformed", monitored("\x01\x00\x02\x07medical", "\x00\x00\x02\x07medical"), "must read"},
		{"plan: two questions of one name", "malformed", monitored("lawsuit", "medical"), "two questions"},
		{"plan: a question that is not UTF-8", "malformed", monitored("health", "healt\xff"), "UTF-8"},
		{"ruling: registers out of order", "malformed", edit(sample.release, func(v *envelope) {
			v.body = bytes.Replace(v.body, []byte("\x01a\x01\x01"), []byte("\x01c\x01\x01"), 1)
		}), "ascending"},
		{"ruling: the approval of a chip", "malformed", body(sample.revocation, 0, 0), "can be approved"},
		{"ruling: subject kind 5", "malformed", body(sample.approval, 1+len("\x05café")+8, 5), "approved"},
		{"enrolment: an empty platform", "malformed", edit(sample.enrolment, func(v *envelope) {
			v.body = bytes.Replace(v.body, []byte("\x09simulated"), []byte{0}, 1)
		}), "1 to 255 bytes"},
	}
}

// unreducedKey encodes y = 3 as p + 3. The point is on the curve, and its order is not small.
var unreducedKey = entry.PublicKey(fromHex("f0ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f"))

func invalidReceipts() []invalidCase {
	good := sample.receipt.Marshal()
	// Offsets into the sample receipt.
	const outcome, commitment, firstName = 42, 43, 117
	openings := len(withoutOpenings(sample.receipt).Marshal()) - len(sample.receipt.Parts)
	resign := func(key testkit.Key, receipt []byte) []byte {
		return patched(receipt, openings-64, signReceipt(key, receipt[:openings-66])...)
	}
	return []invalidCase{
		{"other magic", "malformed", resign(instance, patched(good, 1, 'C')), "does not start with"},
		{"version 2", "unsupported", resign(instance, patched(good, 2, 2)), "version 2"},
		{"outcome 0", "malformed", resign(instance, patched(good, outcome, 0)), "outcome unknown(0)"},
		{"parts out of order", "malformed", resign(instance, patched(good, firstName, 'z')), "ascending"},
		{"an opening's flag of 2", "malformed", patched(good, openings, 2), "flag of 2"},
		{"a byte after the openings", "malformed", append(slices.Clone(good), 0), "after its end"},
		{"the outcome changed after signing", "signature", patched(good, outcome, byte(entry.Blocked)), "was changed"},
		{"signed by another key", "signature", resign(provider, good), "did not sign"},
		{"a commitment that its parts do not make up", "malformed", resign(instance, patched(good, commitment, ^good[commitment])), "commitment"},
		{"the commitment of another ticket", "malformed", resign(instance, patched(good, outcome-2, 2)), "commitment"},
		{"a changed salt", "opening", patched(good, openings+1, ^good[openings+1]), `"details" part was changed`},
	}
}
