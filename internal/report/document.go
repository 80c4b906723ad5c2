package report

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/note"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// maxFileSize limits each of a report's files. A test lowers it.
var maxFileSize = 64 << 20

// maxItems limits the items of all of a document's lists, since an empty one takes far more memory than bytes.
const maxItems = 1 << 19

var errTooManyItems = fmt.Errorf("the report's lists are over the limit of %d items", maxItems)

// currentLayout changes with the look of the page or the rows of the table. A file of another layout can still be checked
// against the log, though not against what it displays.
const currentLayout = 1

// ErrTampered means that a file is not as it was signed, or shows something else than the report that it holds.
var ErrTampered = errors.New("the report has been tampered with")

// A Document is a report, and what its signer adds to it.
type Document struct {
	Format string `json:"format"`
	Layout int    `json:"layout"`
	// Digest is that of Report, and the same for every signer.
	Digest entry.Hash `json:"digest"`
	Report *Report    `json:"report"`
	// Hidden rests on files that the provider shared, which the document does not hold.
	Hidden       []HiddenChanges `json:"hidden_changes"`
	Observations []Observation   `json:"observations"`
	// Checkpoint is the one that the signer was shown, which covers the report's prefix.
	Checkpoint string `json:"checkpoint"`
	// Signer is a verifier key.
	Signer string `json:"signer"`

	// foreignLayout is true if it came from a page or a table whose display could not be compared with it.
	foreignLayout bool
}

// A Kind is a type of file. Each holds the whole document, and a signature on all else in it.
type Kind struct {
	// Name is also the file's extension.
	Name, MediaType string

	// start is how such a file starts, and mark how its signature does.
	start, mark string
	body        func(d *Document) ([]byte, error)
	data        func(body []byte) ([]byte, error)
	// seal returns the rest of the file after mark, and unseal undoes that.
	seal   func(signed []byte) string
	unseal func(rest string) ([]byte, error)
}

// Kinds are JSON, HTML and CSV.
var Kinds = []*Kind{jsonKind, htmlKind, csvKind}

// FileName is the kind's name in a report's folder.
func (k *Kind) FileName() string { return "report." + k.Name }

// statement can never be read as a checkpoint, whose second line is a number.
func (k *Kind) statement(body []byte) string {
	return fmt.Sprintf("%s\n%s\n%x\n", format, k.Name, sha256.Sum256(body))
}

// Sign fills in the document's format, digest and signer, and returns its file of one kind.
func (d *Document) Sign(k *Kind, key *keyfile.Key) (file []byte, err error) {
	d.Format, d.Layout, d.Signer = format, currentLayout, key.VerifierKey
	if d.Digest, err = d.Report.Digest(); err != nil {
		return nil, err
	}
	// The file shows the document as a checker will decode it.
	data, err := encode(d)
	if err != nil {
		return nil, err
	}
	decoded, err := decodeDocument(data)
	if err != nil {
		return nil, err
	}
	body, err := k.body(decoded)
	if err != nil {
		return nil, err
	}
	if file, err = k.sign(body, key.Signer); len(file) > maxFileSize {
		return nil, fmt.Errorf("the report is over the limit of %d bytes; report on a shorter period", maxFileSize)
	}
	return file, err
}

func (k *Kind) sign(body []byte, signer note.Signer) ([]byte, error) {
	signed, err := note.Sign(&note.Note{Text: k.statement(body)}, signer)
	return slices.Concat(body, []byte(k.mark+k.seal(signed))), err
}

func decodeDocument(data []byte) (*Document, error) {
	var versions struct {
		Format string `json:"format"`
		Report struct {
			Rules int `json:"rules"`
		} `json:"report"`
	}
	if err := json.Unmarshal(data, &versions); err != nil {
		return nil, err
	}
	if strings.HasPrefix(versions.Format, "rollcall-report/") && (versions.Format != format || versions.Report.Rules > audit.RulesVersion) {
		return nil, fmt.Errorf("the report has the format %.40q and rules of version %d; check it with the release that made it: %w",
			versions.Format, versions.Report.Rules, entry.ErrUnsupported)
	}
	if countItems(data) > maxItems {
		return nil, errTooManyItems
	}
	d := new(Document)
	if err := json.Unmarshal(data, d, json.RejectUnknownMembers(true)); err != nil {
		return nil, err
	}
	if d.Format != format || d.Report == nil {
		return nil, errors.New("it holds no report")
	}
	return d, nil
}

// Join reports whether another file holds the same document. If so, a check of d is one of both.
func (d *Document) Join(other *Document) bool {
	ours, theirs := *d, *other
	ours.foreignLayout, theirs.foreignLayout = false, false
	d.foreignLayout = d.foreignLayout || other.foreignLayout
	return reflect.DeepEqual(ours, theirs)
}
