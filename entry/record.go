package entry

import (
	"encoding/binary"
	"fmt"
)

// MaxTickets is how many tickets one instance can issue. Tickets count from 0.
const MaxTickets = 1<<48 - 1

// A Record attests one response, in 40 bytes.
type Record struct {
	Ticket  uint64
	Kind    Kind
	Outcome Outcome
	// Commitment binds the response's salted parts. It reveals nothing without a receipt.
	Commitment Hash
}

// A Kind says what a ticket was for.
type Kind uint8

// The kinds.
const (
	Inference Kind = iota + 1
	Manifest
	Action
	TaskEnd
)

// An Outcome says how a ticket ended.
type Outcome uint8

// The outcomes. Served and Flagged mean that every declared safeguard ran on all that was released.
const (
	Served  Outcome = iota + 1
	Flagged         // released, though a safeguard matched
	Blocked         // a safeguard stopped it
	Failed          // the request, the model or a safeguard could not be handled
	Aborted         // the client left, or the guard shut down
)

var (
	kindNames    = enum{"inference", "manifest", "action", "task-end"}
	outcomeNames = enum{"served", "flagged", "blocked", "failed", "aborted"}
)

func (k Kind) String() string    { return kindNames.name(uint8(k)) }
func (o Outcome) String() string { return outcomeNames.name(uint8(o)) }

// MarshalText implements [encoding.TextMarshaler].
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (k *Kind) UnmarshalText(text []byte) error { return kindNames.parse(text, (*uint8)(k)) }

// MarshalText implements [encoding.TextMarshaler].
func (o Outcome) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (o *Outcome) UnmarshalText(text []byte) error { return outcomeNames.parse(text, (*uint8)(o)) }

func (w *writer) record(rec Record) {
	w.AddUint48(rec.Ticket)
	w.AddUint8(uint8(rec.Kind))
	w.AddUint8(uint8(rec.Outcome))
	w.hash(rec.Commitment)
}

const recordSize = 40

func (r *reader) record() Record {
	var one [1]Record
	r.records(one[:])
	return one[0]
}

// records takes their bytes in one step, since an audit reads millions a second.
func (r *reader) records(into []Record) {
	data := r.bytes(len(into) * recordSize)
	for i := range len(data) / recordSize {
		b := (*[recordSize]byte)(data[i*recordSize:])
		into[i] = Record{Ticket: binary.BigEndian.Uint64(b[:]) >> 16, Kind: Kind(b[6]), Outcome: Outcome(b[7]), Commitment: Hash(b[8:])}
	}
}

func (rec *Record) check() error {
	if rec.Ticket >= MaxTickets || !kindNames.has(uint8(rec.Kind)) || !outcomeNames.has(uint8(rec.Outcome)) {
		return fmt.Errorf("no record has ticket %d, kind %v and outcome %v", rec.Ticket, rec.Kind, rec.Outcome)
	}
	return nil
}
