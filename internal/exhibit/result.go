package exhibit

import (
	"fmt"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/fingerprint"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// A Verdict answers an exhibit's question.
type Verdict string

// The verdicts.
const (
	// Proved means that nothing left out of the file could undo what its signatures show.
	Proved Verdict = "proved"
	// Unsettled means that the file is authentic, and that entries outside it could clear the accused.
	Unsettled Verdict = "unsettled"
	// NotProved means that the file shows nothing against anybody under this policy. It clears nobody either.
	NotProved Verdict = "not-proved"
)

// A Result is what a check made of an exhibit. Its sentences are the checker's own, and may quote names from the log.
type Result struct {
	Verdict Verdict    `json:"verdict"`
	Code    audit.Code `json:"finding"`
	// Statement says what the file shows, or why it shows nothing.
	Statement string `json:"statement"`
	// Keys are those that signed it. There are none unless the file shows something.
	Keys []Key `json:"keys"`
	// Open lists what an unsettled finding depends on. Limits is what no exhibit of this kind can tell.
	Open   []string `json:"open"`
	Limits []string `json:"limits"`

	Log      string     `json:"log"`
	Service  string     `json:"service,omitempty"`
	Instance entry.Hash `json:"instance,omitzero"`
	// Entries are the log indexes that the statement rests on.
	Entries   []uint64 `json:"entries"`
	Simulated bool     `json:"simulated"`
	// Head is the exhibit's checkpoint, once the log's signature on it has been checked.
	Head      entry.Head `json:"head,omitzero"`
	Witnessed bool       `json:"witnessed"`
}

// A Key is one whose signature a finding rests on.
type Key struct {
	// Role is "log", "instance" or "provider".
	Role string `json:"role"`
	// Key is a verifier key for a log, and hexadecimal for the others.
	Key         string                  `json:"key"`
	Fingerprint fingerprint.Fingerprint `json:"fingerprint"`
}

func (r *Result) name(role string, key entry.PublicKey) {
	r.Keys = append(r.Keys, Key{role, key.String(), fingerprint.OfKey(key[:])})
}

func (r *Result) doubt(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.Open, text) {
		r.Open = append(r.Open, text)
	}
}

func (r *Result) limit(text string) { r.Limits = append(r.Limits, text) }

func (r *Result) refuse(statement string) {
	r.Verdict, r.Statement, r.Keys, r.Open, r.Limits, r.Entries = NotProved, statement, nil, nil, nil, nil
}

// Settle decides an unsettled result by an audit under the same policy. The caller has made sure that the
// audited checkpoint is witnessed and extends the exhibit's. An audit that did not get to its end settles nothing.
func (r *Result) Settle(report *audit.Report) {
	if len(r.Open) == 0 || report.Entries.Read != report.Head.Size || report.Entries.Unknown > 0 {
		return
	}
	i := slices.IndexFunc(report.Findings, func(f audit.Finding) bool { return f.Code == r.Code && f.Instance == r.Instance })
	if i < 0 {
		r.refuse(fmt.Sprintf("An audit of all %d entries of the log has no such finding: what the file leaves out undoes it.", report.Head.Size))
		return
	}
	r.Verdict, r.Open, r.Entries = Proved, nil, report.Findings[i].Entries
	r.Statement = fmt.Sprintf("%s An audit of all %d entries of the log bears this out.", report.Findings[i].Message, report.Head.Size)
	if r.Code == audit.Unapproved {
		r.limit("Whether a ruling made after this audit approves the instance.")
	}
}
