package probe

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/durable"
)

// ProofFile is in the folder of an exchange whose ticket has a record in the log.
const ProofFile = "proof.json"

const (
	observationsDir = "observations"
	errorsDir       = "errors"
	pendingDir      = "pending"

	keptErrors = 100
	// maxKeptBody keeps a provider from filling the disk with what no guard has signed.
	maxKeptBody = 1 << 20
)

// keepEvidence lays out the exchange behind an observation or an error. It can be repeated.
func (l *ledger) keepEvidence(r *record) error {
	switch {
	case r.Code != "":
		return l.layOut(observationsDir, r)
	case r.Late:
		return os.RemoveAll(l.path(observationsDir, r.ID))
	case !r.isSample() && r.Outcome != entry.Blocked:
		l.pruning.RLock()
		defer l.pruning.RUnlock()
		return l.layOut(errorsDir, r)
	}
	return nil
}

// layOut writes the files that a person reads, and that the commands verify, proof and rescreen take.
func (l *ledger) layOut(kind string, r *record) error {
	dir := l.path(kind, r.ID)
	if err := durable.MkdirAll(dir, privateDir); err != nil {
		return err
	}
	index := struct {
		record       `json:",inline"`
		ResponseSize int        `json:"response_size"`
		ResponseHash entry.Hash `json:"response_sha256"`
	}{*r, len(r.Answer.Body), sha256.Sum256(r.Answer.Body)}
	index.Request, index.Answer.Body, index.Receipt, index.Proof = nil, nil, nil, nil
	response := r.Answer.Body
	if r.Outcome == 0 {
		response = response[:min(len(response), maxKeptBody)]
	}
	for name, data := range map[string][]byte{"request.json": r.Request, "response.txt": response,
		"receipt.txt": base64.StdEncoding.AppendEncode(nil, r.Receipt), ProofFile: r.Proof} {
		if len(data) == 0 {
			continue
		}
		if err := durable.WriteFile(filepath.Join(dir, name), data, privateFile); err != nil {
			return err
		}
	}
	return writeJSON(filepath.Join(dir, "probe.json"), index)
}

// pruneErrors relies on names that start with the time.
func (l *ledger) pruneErrors() error {
	l.pruning.Lock()
	defer l.pruning.Unlock()
	kept, err := os.ReadDir(l.path(errorsDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, old := range kept[:max(0, len(kept)-keptErrors)] {
		err = errors.Join(err, os.RemoveAll(l.path(errorsDir, old.Name())))
	}
	return err
}

// layOutPending lets a person go on with the receipts that a run leaves undecided.
func (l *ledger) layOutPending() error {
	_, open := l.snapshot()
	for _, light := range open {
		if light.Stage != following || light.Code != "" {
			continue
		}
		r, err := l.read(light.ID)
		if err == nil {
			err = l.layOut(pendingDir, r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
