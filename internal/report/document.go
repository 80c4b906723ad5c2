package report

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/mod/sumdb/note"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

// MaxFileSize limits each of a report's files.
const MaxFileSize = 64 << 20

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
	if file, err = k.sign(body, key.Signer); len(file) > MaxFileSize {
		return nil, fmt.Errorf("the report is over the limit of %d bytes; report on a shorter period", MaxFileSize)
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

// Load reads a file of any kind. It checks the signature under the key that the document names, and that the file
// shows what the document holds. If another release laid it out, [Checker.Check] says that this was left open.
func Load(path string) (*Document, error) {
	file, err := userfile.Read(path, MaxFileSize)
	if err != nil {
		return nil, err
	}
	d, err := parse(file)
	if err == nil {
		return d, nil
	}
	if text, unreadable := userfile.Text(file); unreadable == nil {
		cause := userfile.Resaved(file)
		if trimmed := append(bytes.TrimSpace(text), '\n'); !bytes.Equal(trimmed, text) && cause == "" {
			cause = "it has gained or lost white space at its start or end"
		}
		if _, stillWrong := parse(append(bytes.TrimSpace(text), '\n')); cause != "" && stillWrong == nil {
			return nil, fmt.Errorf("%s is not as it was signed: %s; get the original, and save it byte for byte", path, cause)
		} else if cause != "" {
			err = stillWrong
		}
	}
	return nil, fmt.Errorf("%s: %w", path, err)
}

func parse(file []byte) (*Document, error) {
	at := slices.IndexFunc(Kinds, func(k *Kind) bool { return bytes.HasPrefix(file, []byte(k.start)) })
	if at < 0 {
		return nil, errors.New(`it is not a file that "rollcall report" wrote, or another program has saved it since; get the original`)
	}
	k := Kinds[at]
	tampered := func(how string) error {
		return fmt.Errorf("%w, or saved again by a browser, an editor or a spreadsheet: %s", ErrTampered, how)
	}
	end := bytes.LastIndex(file, []byte(k.mark))
	if end < 0 {
		return nil, tampered("its signature is missing")
	}
	body, rest := file[:end:end], string(file[end+len(k.mark):])
	signed, err := k.unseal(rest)
	if err != nil || k.seal(signed) != rest {
		return nil, tampered("its signature is damaged, or something follows it")
	}
	if !bytes.HasPrefix(signed, []byte(k.statement(body))) && bytes.HasPrefix(signed, []byte(format+"\n")) {
		return nil, tampered("it is not the file that was signed")
	}
	data, err := k.data(body)
	if err != nil {
		return nil, tampered("its data is damaged")
	}
	d, err := decodeDocument(data)
	if errors.Is(err, entry.ErrUnsupported) || errors.Is(err, errTooManyItems) {
		return nil, err
	} else if err != nil {
		return nil, tampered("its data is damaged: " + err.Error())
	}
	if !signedBy(signed, d.Signer, k.statement(body)) {
		return nil, tampered("its signature is not that of the key that it names")
	}
	if digest, err := d.Report.Digest(); err != nil || digest != d.Digest {
		return nil, fmt.Errorf("%w by its signer: its digest is not that of its report", ErrTampered)
	}
	if d.foreignLayout = d.Layout != currentLayout && k != jsonKind; d.foreignLayout {
		return d, nil
	}
	if shown, err := k.body(d); err != nil || !bytes.Equal(shown, body) {
		return nil, fmt.Errorf("%w by its signer: from line %d on, it shows something else than the data that it holds", ErrTampered, firstDifference(shown, body))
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

// signedBy accepts one signature in one spelling, so that no byte of a file can change.
func signedBy(signed []byte, key, statement string) bool {
	verifier, err := note.NewVerifier(key)
	if err != nil {
		return false
	}
	n, err := note.Open(signed, note.VerifierList(verifier))
	if err != nil {
		return false
	}
	_, err = base64.StdEncoding.Strict().DecodeString(n.Sigs[0].Base64)
	return err == nil && string(signed) == fmt.Sprintf("%s\n— %s %s\n", statement, verifier.Name(), n.Sigs[0].Base64)
}

func firstDifference(a, b []byte) (line int) {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return 1 + bytes.Count(a[:n], []byte("\n"))
}
