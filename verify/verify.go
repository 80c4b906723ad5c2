// Package verify checks one response of an AI service against its proof, under the user's own policy.
//
// [ReadReceipt] takes the receipt that came with a response, [Fetch] turns it into a proof, and [Check] verifies
// that offline. docs/verifying.md lists the steps. A [Transport] does all three for every response of an HTTP
// client. The package builds on every platform and pulls in no storage engine.
package verify

import (
	"errors"
	"fmt"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/policy"
)

// MaxBodySize is above the size of any request or response that a guard can be set to handle. A stream of
// 32 MiB may grow by two fifths when the guard respells its lines.
const MaxBodySize = 48 << 20

// Bodies are what a user kept of an exchange. Any may be nil.
type Bodies struct {
	// Request and Response are the bytes, exactly as sent and received.
	Request, Response []byte
	// Messages is the request's list of messages, or the whole request, as JSON in any spelling.
	Messages []byte
	// Reply is the reply's text, or the whole response, parsed or assembled, as JSON in any spelling.
	Reply []byte
}

// A Subject says which piece failed a check.
type Subject string

// The subjects.
const (
	Request       Subject = "request"
	Response      Subject = "response"
	Messages      Subject = "messages"
	Reply         Subject = "reply"
	Conversation  Subject = "conversation"
	Content       Subject = "content" // what a proof embeds
	Receipt       Subject = "receipt"
	Batch         Subject = "batch"
	Enrolment     Subject = "enrolment"
	Declaration   Subject = "declaration"
	Blob          Subject = "blob"
	Ruling        Subject = "ruling"
	Standalone    Subject = "standalone"
	Task          Subject = "task"     // how a task's nodes fit together
	Manifest      Subject = "manifest" // or the catalogue that it must narrow
	Verdict       Subject = "verdict"  // of the reference monitor
	InclusionPath Subject = "inclusion-path"
	Checkpoint    Subject = "checkpoint"
	Cosignature   Subject = "cosignature"
	Tile          Subject = "tile"
	// Unapproved means that the entries are authentic and logged, and the policy does not accept them or their evidence.
	Unapproved Subject = "unapproved"
	// Revoked means that a verifier whom the policy trusts has struck the guard.
	Revoked Subject = "revoked"
	// Equivocation and SplitView are proofs of misbehaviour, as in an audit.
	Equivocation Subject = "equivocation"
	SplitView    Subject = "split-view"
)

// An Error is a failed check.
type Error struct {
	Subject Subject
	Err     error
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %v", e.Subject, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

func failed(subject Subject, format string, args ...any) error {
	return &Error{subject, fmt.Errorf(format, args...)}
}

// Check verifies a proof, and the bodies against it. It uses no network and no clock. Every error is an [*Error].
//
// A response that a safeguard blocked verifies too: look at [Record.Outcome].
func Check(p *policy.Policy, proof *entry.Proof, bodies Bodies) (*Result, error) {
	return NewChecker(p).Check(proof, bodies)
}

// open adds what the receipt and the bodies show.
func (r *Result) open(proof *entry.Proof, key entry.PublicKey, bodies Bodies) error {
	rec := proof.Receipt.Record
	r.Record.Ticket, r.Record.Kind, r.Record.Outcome = rec.Ticket, rec.Kind, rec.Outcome
	if err := r.Record.readOpenings(proof.Receipt); err != nil {
		return &Error{Receipt, err}
	}
	r.Record.traceModel()
	known, err := openParts(proof, key, bodies)
	if err == nil {
		r.account(proof.Receipt, known)
	}
	return err
}

// account sorts the receipt's parts by whether their content is known.
func (r *Result) account(receipt *entry.Receipt, known map[string][]byte) {
	r.Checked, r.Unchecked = []string{}, []string{}
	for _, part := range receipt.Parts {
		if _, ok := known[part.Name]; ok {
			r.Checked = append(r.Checked, part.Name)
		} else {
			r.Unchecked = append(r.Unchecked, part.Name)
		}
	}
	if api, _ := apiOf(receipt, entry.PartReply); api != nil {
		r.Record.Reply = chat.ReplyText(known[entry.PartReply])
	}
}

func (rec *Record) readOpenings(r *entry.Receipt) error {
	return errors.Join(
		readMeta(r.Opening(entry.PartRequest), entry.ParseRequestMeta, &rec.Request),
		readMeta(r.Opening(entry.PartResponse), entry.ParseResponseMeta, &rec.Response),
		readMeta(r.Opening(entry.PartDetails), entry.ParseDetails, &rec.Details),
	)
}

func readMeta[T any](o *entry.Opening, parse func([]byte) (T, error), into **T) error {
	if o == nil {
		return nil
	}
	meta, err := parse(o.Meta)
	*into = &meta
	return err
}
