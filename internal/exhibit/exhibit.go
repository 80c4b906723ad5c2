// Package exhibit turns a proof finding into a file that anyone can check offline, under their own policy.
//
// An exhibit holds a question (which finding, about which instance) and signed material: a checkpoint, entries
// with their inclusion proofs, and perhaps a second checkpoint or a receipt. It holds no prose. [Check] answers the
// question from the material alone, and assumes that an enemy of the accused chose it. docs/exhibits.md has the rules.
package exhibit

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// MaxSize is the size of the largest exhibit. Only a false tally that takes many batches to show comes near it.
const MaxSize = 32 << 20

const (
	formatPrefix = "rollcall-exhibit/"
	format       = formatPrefix + "1"
	maxEntries   = 1 << 14
	maxPrefixes  = 16
	maxPath      = 64
)

// An Exhibit is the content of a file. Nothing in it is to be believed before [Check].
type Exhibit struct {
	Format string `json:"format"`
	// Code and Instance are the question. Instance is zero in a finding against the log alone.
	Code     audit.Code `json:"finding"`
	Instance entry.Hash `json:"instance,omitzero"`
	// Checkpoint is the signed note under which Entries and Prefixes are proved.
	Checkpoint string   `json:"checkpoint"`
	Entries    []Leaf   `json:"entries,omitempty"`
	Prefixes   []Prefix `json:"prefixes,omitempty"`
	// Other is a second checkpoint, said to contradict the first.
	Other string `json:"other_checkpoint,omitempty"`
	// Receipt has no openings, so that nobody can test a guess at the prompt.
	Receipt []byte `json:"receipt,omitempty"`
}

// A Leaf is a log entry with its inclusion proof.
type Leaf struct {
	Index uint64       `json:"index"`
	Data  []byte       `json:"leaf"`
	Path  []entry.Hash `json:"path"`
}

// A Prefix is an earlier state of the log with its consistency proof.
type Prefix struct {
	entry.Head
	Path []entry.Hash `json:"path"`
}

var codes = []audit.Code{audit.Equivocation, audit.SplitView, audit.InvalidEntry, audit.Unapproved, audit.FalseTally}

// ErrTooLarge means that an exhibit is over one of the format's limits.
var ErrTooLarge = fmt.Errorf("an exhibit has at most %d bytes, %d entries and %d prefixes", MaxSize, maxEntries, maxPrefixes)

// Marshal returns the file.
func (x *Exhibit) Marshal() ([]byte, error) {
	if err := x.checkLayout(); err != nil {
		return nil, err
	}
	data, err := json.Marshal(x, jsontext.WithIndent("  "))
	if err != nil {
		return nil, err
	}
	if len(data) >= MaxSize {
		return nil, ErrTooLarge
	}
	return append(data, '\n'), nil
}

// Is reports whether data says that it is an exhibit, of any version, however it was saved.
func Is(data []byte) bool {
	text, err := userfile.Text(data)
	if err != nil {
		return false
	}
	name, _ := formatOf(text)
	return strings.HasPrefix(name, formatPrefix)
}

func formatOf(text []byte) (string, error) {
	var header struct {
		Format string `json:"format"`
	}
	// Remembering all names would take many times the size of a file of nothing else. Parse refuses a repeated one.
	err := json.Unmarshal(text, &header, jsontext.AllowDuplicateNames(true))
	return header.Format, err
}

// Parse reads a file, however its line ends were saved: all that is signed lies inside JSON strings. It checks
// the layout only. The error for a later version wraps [entry.ErrUnsupported].
func Parse(data []byte) (*Exhibit, error) {
	if len(data) > MaxSize {
		return nil, ErrTooLarge
	}
	text, err := userfile.Text(data)
	if err != nil {
		return nil, err
	}
	switch name, err := formatOf(text); {
	case !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")):
		return nil, errors.New(`an exhibit is a JSON object, and this does not start with "{"; give a file that "rollcall exhibit export" wrote, with nothing around it`)
	case err != nil:
		return nil, fmt.Errorf("the exhibit is damaged or cut short, so ask for it again: %w", err)
	case strings.HasPrefix(name, "rollcall-proof/"):
		return nil, errors.New(`this is the proof of one response; check it with "rollcall verify", or make an exhibit of it with "rollcall exhibit export --receipt"`)
	case !strings.HasPrefix(name, formatPrefix):
		return nil, fmt.Errorf(`this JSON is not an exhibit: it lacks "format": %q`, format)
	case name != format:
		return nil, fmt.Errorf("%w: the exhibit format %.40q", entry.ErrUnsupported, name)
	}
	// Counting the items first keeps a file of empty ones from filling the memory.
	if bytes.Count(text, []byte(",")) > 2*maxEntries*maxPath {
		return nil, ErrTooLarge
	}
	x := new(Exhibit)
	if err := json.Unmarshal(text, x, json.RejectUnknownMembers(true)); err != nil {
		if at, ok := errors.AsType[*json.SemanticError](err); ok && at.Err != nil {
			return nil, fmt.Errorf("the exhibit was changed at %.80q, so ask for it again: %w", at.JSONPointer, at.Err)
		}
		return nil, fmt.Errorf("the exhibit was changed, so ask for it again: %w", err)
	}
	if err := x.checkLayout(); err != nil {
		return nil, err
	}
	return x, nil
}

func (x *Exhibit) checkLayout() error {
	switch {
	case !slices.Contains(codes, x.Code):
		return fmt.Errorf("the exhibit's finding is %.40q, and must be one of %q", x.Code, codes)
	case x.Checkpoint == "":
		return errors.New("the exhibit has no checkpoint")
	case len(x.Entries) > maxEntries || len(x.Prefixes) > maxPrefixes:
		return ErrTooLarge
	}
	for i, e := range x.Entries {
		if len(e.Data) > entry.MaxSize || len(e.Path) > maxPath {
			return fmt.Errorf("the exhibit's entry %d is over the limit of %d bytes and %d hashes", e.Index, entry.MaxSize, maxPath)
		}
		if i > 0 && e.Index <= x.Entries[i-1].Index {
			return errors.New("the exhibit's entries are not in ascending order of index")
		}
	}
	if slices.ContainsFunc(x.Prefixes, func(p Prefix) bool { return len(p.Path) > maxPath+1 }) {
		return fmt.Errorf("a prefix of the exhibit has over %d hashes", maxPath+1)
	}
	return nil
}

// FileName returns a name that is safe on every system, and the same whenever a finding is exported.
func FileName(f audit.Finding) string {
	subject := f.Instance.Short()
	switch {
	case f.Instance != entry.Hash{}:
	case len(f.Entries) > 0:
		subject = fmt.Sprint("entry-", f.Entries[0])
	case len(f.Checkpoints) > 0:
		// The signatures are left out, since cosignatures differ from one reading to the next.
		text, _, _ := strings.Cut(f.Checkpoints[len(f.Checkpoints)-1], "\n\n")
		subject = "checkpoint-" + entry.Hash(hasher.HashLeaf([]byte(text))).Short()
	}
	return fmt.Sprintf("%s-%s.exhibit.json", f.Code, subject)
}

// ReceiptFileName is like [FileName], for the exhibit of a receipt.
func ReceiptFileName(code audit.Code, receipt *entry.Receipt) string {
	return fmt.Sprintf("%s-%s-ticket-%d.exhibit.json", code, receipt.Instance.Short(), receipt.Record.Ticket)
}
