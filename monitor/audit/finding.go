package audit

import (
	"fmt"

	"github.com/rollcall-log/rollcall/entry"
)

// A Code names a kind of finding.
type Code string

// The codes. The first five are proofs, and the last two absences.
const (
	Equivocation Code = "equivocation"
	SplitView    Code = "split-view"
	InvalidEntry Code = "invalid-entry"
	Unapproved   Code = "unapproved"
	FalseTally   Code = "false-tally"
	Gap          Code = "gap"
	Lost         Code = "lost"
)

// A Class says how much a finding shows.
type Class string

// The classes.
const (
	// Proof findings rest on signatures, and name the key at fault.
	Proof Class = "proof"
	// Absence findings blame nobody: a crash looks the same as concealment.
	Absence Class = "absence"
)

func (c Code) class() Class {
	if c == Gap || c == Lost {
		return Absence
	}
	return Proof
}

// A Finding is one thing wrong.
type Finding struct {
	Code  Code  `json:"code"`
	Class Class `json:"class"`
	// Service is "" for a finding against the log, which counts against every service.
	Service  string     `json:"service,omitempty"`
	Instance entry.Hash `json:"instance,omitzero"`
	// Key is the instance's key, in a proof finding about an instance. Log is the origin, in one against the log.
	Key entry.PublicKey `json:"key,omitzero"`
	Log string          `json:"log,omitempty"`
	// Entries are the log indexes, and Checkpoints the signed notes, that show it.
	Entries     []uint64 `json:"entries,omitempty"`
	Checkpoints []string `json:"checkpoints,omitempty"`
	// Unaccounted is what an absence adds to U. Tickets are those known to have no record.
	Unaccounted uint64        `json:"unaccounted,omitzero"`
	Tickets     []TicketRange `json:"tickets,omitempty"`
	// Records is how many records an unapproved instance logged.
	Records uint64 `json:"records,omitzero"`
	// More is how many further findings of this code against the log are not listed.
	More      uint64 `json:"more,omitzero"`
	Simulated bool   `json:"simulated,omitzero"`
	Message   string `json:"message"`
}

// A Late is an absence of one instance that later entries cured. It is no finding.
type Late struct {
	Code     Code       `json:"code"`
	Service  string     `json:"service"`
	Instance entry.Hash `json:"instance"`
	// Count is how many records were late, or how many times the instance came back after being lost.
	Count uint64 `json:"count"`
	// Tickets has the first 100 ranges of late records.
	Tickets []TicketRange `json:"tickets,omitempty"`
	// CuredAt is the log index of the newest batch that cured it.
	CuredAt uint64 `json:"cured_at"`
}

// maxLogFindings keeps a log full of rubbish from exhausting the auditor's memory.
const maxLogFindings = 100

type findingList []Finding

func (l *findingList) add(f Finding) {
	if len(*l) == maxLogFindings {
		(*l)[maxLogFindings-1].More++
		return
	}
	*l = append(*l, f)
}

func (inst *instance) finding(code Code, message string, entries ...uint64) *Finding {
	f := &Finding{Code: code, Class: code.class(), Service: inst.Service, Instance: inst.ID, Entries: entries,
		Simulated: inst.Simulated, Message: message}
	if f.Class == Proof {
		f.Key = inst.Key
	}
	return f
}

func plural(n uint64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
