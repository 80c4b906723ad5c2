package verify

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

const (
	unconfirmedDir = "unconfirmed"
	keptFormat     = "rollcall-kept-receipt/1"
	// maxKeptSize has room for a receipt, or for two quoted checkpoints.
	maxKeptSize = 1 << 20
	// Receipts hold the salts that keep a prompt from being guessed.
	privateFile, privateDir = 0o600, 0o700
)

// A folder holds a [Transport]'s files:
//
//	ID.json               a proof that passed
//	unconfirmed/ID.txt    a receipt without one, in lines of "Name: value" that [ReadReceipt] takes
//	unconfirmed/ID.json   the proof behind its finding
//	split-view.txt        two checkpoints that contradict each other
//
// A receipt is removed only once its proof is durable. Every step can be repeated, so processes may share a folder.
type folder struct{ dir, origin string }

func openFolder(dir, origin string) (folder, error) {
	if err := durable.MkdirAll(filepath.Join(dir, unconfirmedDir), privateDir); err != nil {
		return folder{}, fmt.Errorf("make the folder for proofs: %w", err)
	}
	return folder{dir, origin}, nil
}

func (f folder) proofFile(id string) string   { return filepath.Join(f.dir, id+".json") }
func (f folder) receiptFile(id string) string { return filepath.Join(f.dir, unconfirmedDir, id+".txt") }
func (f folder) evidenceFile(id string) string {
	return filepath.Join(f.dir, unconfirmedDir, id+".json")
}
func (f folder) forkFile() string { return filepath.Join(f.dir, "split-view.txt") }

// Nothing signs an ID, so a host must not reach another file with it, or an earlier response's.
var (
	wellFormedID = regexp.MustCompile(`^[0-9a-f]{8,64}-[0-9a-f]{16,64}$`)
	errBadID     = errors.New("its " + IDHeader + " header is missing, malformed or an earlier response's")
)

func (f folder) add(r *keptReceipt) error {
	if !wellFormedID.MatchString(r.id) || !strings.HasPrefix(r.id, r.receipt.Instance.Short()+"-") {
		return errBadID
	}
	if err := durable.CreateFile(f.receiptFile(r.id), f.marshal(r), privateFile); errors.Is(err, fs.ErrExist) {
		return errBadID
	} else if err != nil {
		return err
	}
	// In this order, an earlier receipt is seen even while it becomes a proof.
	if _, err := os.Lstat(f.proofFile(r.id)); err == nil {
		return errors.Join(errBadID, os.Remove(f.receiptFile(r.id)))
	}
	return nil
}

func (f folder) confirm(id string, proof *entry.Proof) error {
	// After a crash the proof may be there already, and the earlier one gives the closer time.
	if err := writeProof(durable.CreateFile, f.proofFile(id), proof); errors.Is(err, fs.ErrExist) {
		if err := f.sameReceipt(id, proof.Receipt); err != nil {
			return err
		}
	} else if err != nil {
		return err
	}
	_ = os.Remove(f.evidenceFile(id)) // There is one only if an earlier policy refused the proof.
	if err := os.Remove(f.receiptFile(id)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (f folder) sameReceipt(id string, r *entry.Receipt) error {
	saved, err := userfile.Read(f.proofFile(id), MaxBodySize)
	if err != nil {
		return err
	}
	if earlier, err := ReadReceipt(saved); err != nil || earlier.Base64() != r.Base64() {
		return fmt.Errorf("%s is in the way, and is not this receipt's proof; move it", f.proofFile(id))
	}
	return nil
}

// update saves a finding, after its evidence if it has any.
func (f folder) update(r *keptReceipt, evidence *entry.Proof) error {
	if evidence != nil {
		if err := writeProof(durable.WriteFile, f.evidenceFile(r.id), evidence); err != nil {
			return err
		}
	}
	return durable.WriteFile(f.receiptFile(r.id), f.marshal(r), privateFile)
}

func writeProof(write func(string, []byte, fs.FileMode) error, path string, proof *entry.Proof) error {
	data, err := proof.Marshal()
	if err != nil {
		return err
	}
	return write(path, data, privateFile)
}

func (f folder) marshal(r *keptReceipt) []byte {
	text := fmt.Appendf(nil, "Format: %s\nLog: %s\nReceived: %s\n%s: %s\n",
		keptFormat, f.origin, r.received.UTC().Format(time.RFC3339Nano), ReceiptHeader, r.receipt.Base64())
	if r.code != "" {
		text = fmt.Appendf(text, "Finding: %s\nDetail: %s\n", r.code, strings.Join(strings.Fields(strings.ToValidUTF8(r.detail, "?")), " "))
	}
	return text
}

// load returns every receipt that has no proof. A file that cannot be read is a finding, and stays as it is.
func (f folder) load() (kept []*keptReceipt, err error) {
	files, err := os.ReadDir(filepath.Join(f.dir, unconfirmedDir))
	for _, file := range files {
		id, ok := strings.CutSuffix(file.Name(), ".txt")
		if !ok || !wellFormedID.MatchString(id) {
			continue
		}
		r, err := f.read(id)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			r = &keptReceipt{code: Unreadable, detail: err.Error()}
		}
		r.id, r.asking = id, newLock()
		kept = append(kept, r)
	}
	return kept, err
}

func (f folder) read(id string) (*keptReceipt, error) {
	text, err := userfile.ReadText(f.receiptFile(id), maxKeptSize)
	if err != nil {
		return nil, err
	}
	fields := map[string]string{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(line, ":")
		fields[name] = strings.TrimSpace(value)
	}
	if fields["Format"] != keptFormat {
		return nil, fmt.Errorf("it is not in the format %s: it is damaged, or from a later release", keptFormat)
	}
	if fields["Log"] != f.origin {
		return nil, fmt.Errorf("it is for the log %.255q, and the policy names %q; keep one folder for each log", fields["Log"], f.origin)
	}
	r := &keptReceipt{code: Subject(fields["Finding"]), detail: fields["Detail"]}
	if r.received, err = time.Parse(time.RFC3339, fields["Received"]); err != nil {
		return nil, errors.New(`its line "Received" does not hold a time in RFC 3339`)
	}
	r.receipt, err = ReadReceipt(text)
	return r, err
}

func (f folder) writeFork(fork *Error) error {
	return durable.WriteFile(f.forkFile(), fmt.Appendln(nil, fork.Err), privateFile)
}

// readFork returns nil unless an earlier run saw two histories.
func (f folder) readFork() (*Error, error) {
	text, err := userfile.ReadText(f.forkFile(), maxKeptSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &Error{SplitView, errors.New(strings.TrimSpace(string(text)))}, nil
}
