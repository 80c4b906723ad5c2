package entry_test

import (
	"bytes"
	"encoding/hex"
	"flag"
	"os"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

var update = flag.Bool("update", false, "rewrite testdata/vectors.json")

type hexBytes []byte

func (h hexBytes) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h), nil }

type object = map[string]any

// The other tests check that the sample is valid and that the invalid cases fail. This one holds them still.
func TestVectors(t *testing.T) {
	const path = "testdata/vectors.json"
	got := append(testkit.Must(json.Marshal(vectors(), json.Deterministic(true), jsontext.WithIndent("  "))), '\n')
	if *update {
		if err := os.WriteFile(path, got, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	// A checkout may have changed the line ends.
	want := bytes.ReplaceAll(testkit.Must(os.ReadFile(path)), []byte("\r\n"), []byte("\n"))
	if !bytes.Equal(got, want) {
		t.Errorf("%s differs from what the code makes. A changed encoding needs a new version; for new cases, run with -update", path)
	}
}

func vectors() object {
	var keys, entries, parts []object
	for _, k := range append([]testkit.Key{provider, enroller, instance, regulator, auditor, sample.log.Key}, sample.log.Witnesses...) {
		keys = append(keys, object{"name": k.Name, "seed": hexBytes(k.Private.Seed()), "public": k.Public})
	}
	for _, e := range sample.entries() {
		var extensions []object
		for _, x := range e.Extensions {
			extensions = append(extensions, object{"id": x.ID, "data": hexBytes(x.Data)})
		}
		entries = append(entries, object{
			"type": uint8(e.Body.Type()), "extensions": extensions, "signers": e.Signers, "body": bodyFields(e.Body),
			"leaf": hexBytes(e.Leaf), "identity": e.ID,
		})
	}
	r := sample.receipt
	metas := object{
		entry.PartRequest:  testkit.Must(entry.ParseRequestMeta(r.Opening(entry.PartRequest).Meta)),
		entry.PartResponse: testkit.Must(entry.ParseResponseMeta(r.Opening(entry.PartResponse).Meta)),
		entry.PartDetails:  testkit.Must(entry.ParseDetails(r.Opening(entry.PartDetails).Meta)),
	}
	for _, p := range r.Parts {
		parts = append(parts, object{
			"name": p.Name, "salt": p.Opening.Salt, "meta": hexBytes(p.Opening.Meta), "meta_fields": metas[p.Name],
			"body_text": string(sample.bodies[p.Name]), "digest": p.Digest,
		})
	}
	config := sample.declaration.Body.(*entry.Declaration).Config
	enrolled := testkit.Must(sample.log.Policy.Open(sample.enrolment.Body.(*entry.Enrolment).Checkpoint)).Head
	return object{
		"about":  "Test vectors for docs/formats.md. Bytes are hexadecimal, unless their name ends in _text. The keys are no secret, and the evidence is SIMULATED.",
		"origin": origin, "keys": keys, "entries": entries, "head": sample.log.Head(),
		"config_digest": object{"salt": hash("salt of config"), "config": hexBytes(config), "digest": entry.ConfigDigest(hash("salt of config"), config)},
		"user_data": object{
			"instance_key": instance.Public, "declaration": sample.declaration.ID, "head": enrolled,
			"digest":    entry.UserData(origin, instance.Public, sample.declaration.ID, enrolled),
			"gpu_nonce": entry.GPUNonce(entry.UserData(origin, instance.Public, sample.declaration.ID, enrolled)),
		},
		"receipt": object{
			"instance": r.Instance, "instance_key": instance.Public, "record": recordFields(r.Record), "head": r.Head, "parts": parts,
			"bytes": hexBytes(r.Marshal()), "bytes_without_openings": hexBytes(withoutOpenings(r).Marshal()),
			"stream_text": string(entry.JoinStream(sample.bodies[entry.PartResponse], r)),
		},
		"proofs":          []jsontext.Value{testkit.Must(sample.proof.Marshal()), testkit.Must(sample.standaloneProof.Marshal())},
		"invalid_entries": invalidEntries(), "invalid_receipts": invalidReceipts(),
	}
}

func bodyFields(body entry.Body) object {
	switch b := body.(type) {
	case *entry.Declaration:
		return object{
			"service_text": b.Service, "serial": b.Serial, "expiry": b.Expiry.Unix(), "enrolment_key": b.EnrolmentKey,
			"log_policy_text": string(b.LogPolicy), "window": b.Window, "longest_request": b.LongestRequest.Milliseconds(),
			"answer_interval": b.AnswerInterval.Milliseconds(), "lifetime": b.Lifetime.Milliseconds(), "strict": b.Strict, "approvers": b.Approvers,
			"models": componentFields(b.Models), "safeguards": componentFields(b.Safeguards), "config_hidden": b.ConfigHidden, "config": hexBytes(b.Config),
			"unchecked_text": b.Unchecked, "evaluations": evaluationFields(b.Evaluations), "plan": planFields(b.Plan), "agents": agentsFields(b.Agents),
		}
	case *entry.Nonce:
		return object{"random": entry.Hash(b.Random), "checkpoint_text": string(b.Checkpoint)}
	case *entry.Enrolment:
		return object{"declaration": b.Declaration, "checkpoint_text": string(b.Checkpoint), "platform_text": b.Platform, "evidence": hexBytes(b.Evidence),
			"evidence_file": b.EvidenceFile, "collateral": b.Collateral, "gpus": b.GPUs}
	case *entry.Blob:
		return object{"service_text": b.Service, "data": hexBytes(b.Data)}
	case *entry.Ruling:
		registers := object{}
		for name, value := range b.Subject.Registers {
			registers[name] = hexBytes(value)
		}
		return object{"revokes": b.Revokes, "service_text": b.Service, "from": b.From, "release_text": b.Release, "reason_text": b.Reason,
			"subject": object{"kind": uint8(b.Subject.Kind), "id": b.Subject.ID, "platform_text": b.Subject.Platform, "registers": registers, "chip": hexBytes(b.Subject.Chip)}}
	case *entry.Batch:
		var records []object
		for _, r := range b.Records {
			records = append(records, recordFields(r))
		}
		var tally any
		if t := b.Tally; t != nil {
			tally = object{"through": t.Through, "counted": t.Counted, "unanswered": t.Unanswered, "yes": t.Yes}
		}
		return object{"instance": b.Instance, "number": b.Number, "head": b.Head, "admitted": b.Admitted, "final": b.Final, "records": records, "tally": tally}
	case *entry.Standalone:
		return object{"service_text": b.Service, "system_text": b.System, "platform_text": b.Platform, "evidence": hexBytes(b.Evidence)}
	}
	return object{"data": hexBytes(body.(*entry.Unknown).Data)}
}

func componentFields(components []entry.Component) (list []object) {
	for _, c := range components {
		list = append(list, object{"name_text": c.Name, "binding": uint8(c.Binding), "digest": c.Digest})
	}
	return list
}

func evaluationFields(evaluations []entry.Evaluation) (list []object) {
	for _, e := range evaluations {
		list = append(list, object{"auditor": e.Auditor, "model": e.Model, "name_text": e.Name, "date": e.Date.Unix() / 86400,
			"result_text": e.Result, "report": e.Report, "signature": hexBytes(e.Signature)})
	}
	return list
}

func agentsFields(a *entry.Agents) any {
	if a == nil {
		return nil
	}
	return object{"catalogue": a.Catalogue, "planner": componentFields([]entry.Component{a.Planner})[0]}
}

func planFields(p *entry.Plan) any {
	if p == nil {
		return nil
	}
	var outcomes []int
	for _, o := range p.Outcomes {
		outcomes = append(outcomes, int(o))
	}
	var questions []object
	for _, q := range p.Questions {
		questions = append(questions, object{"name_text": q.Name, "question_text": q.Text})
	}
	consent := func(c *entry.Consent) object { return object{"key": c.Key, "signature": hexBytes(c.Signature)} }
	return object{
		"service_text": p.Service, "minimum_group": p.MinGroup, "method_text": p.Method, "classifier": componentFields([]entry.Component{p.Classifier})[0],
		"apis_text": p.APIs, "models_text": p.Models, "outcomes": outcomes, "reads_prompt": p.ReadsPrompt, "reads_reply": p.ReadsReply,
		"questions": questions, "digest": p.Digest(), "provider": consent(p.Provider), "verifier": consent(p.Verifier),
	}
}

func recordFields(r entry.Record) object {
	return object{"ticket": r.Ticket, "kind": uint8(r.Kind), "outcome": uint8(r.Outcome), "commitment": r.Commitment}
}
