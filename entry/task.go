package entry

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// MaxTaskFileSize is the size of the largest task file, content and proofs included.
const MaxTaskFileSize = 256 << 20

// A TaskFile holds the records of one task. A guard hands it out without Proofs. With them, it is all that is
// needed to check the task offline.
type TaskFile struct {
	// Catalogue is the one that the declaration names by its SHA-256.
	Catalogue []byte `json:"catalogue"`
	// Nodes are in order of sequence.
	Nodes  []TaskNode  `json:"nodes"`
	Proofs *TaskProofs `json:"proofs,omitzero"`
}

// A TaskNode is one record of a task.
type TaskNode struct {
	Receipt *Receipt `json:"receipt"`
	// Content holds bodies by part name. Any but the manifest may be left out.
	Content map[string][]byte `json:"content,omitempty"`
}

// TaskProofs are the entries that a task's records rest on, each once, all under one checkpoint.
type TaskProofs struct {
	Batches   []*Inclusion   `json:"batches"`
	Instances []TaskInstance `json:"instances"`
}

// A TaskInstance is what the proofs of one instance's records share. See [Proof].
type TaskInstance struct {
	Enrolment   *Inclusion   `json:"enrolment"`
	Declaration *Inclusion   `json:"declaration"`
	Blobs       []*Inclusion `json:"blobs,omitempty"`
	Approvals   []*Inclusion `json:"approvals,omitempty"`
}

type taskFile struct {
	Format   string `json:"format"`
	TaskFile `json:",inline"`
}

var (
	errTaskFileTooLarge = malformed("the task file is over the limit of %d bytes", MaxTaskFileSize)
	errTaskNodes        = malformed("a task file has 1 to %d nodes, each with a receipt", MaxNodes)
)

// Marshal encodes the task as a JSON file.
func (t *TaskFile) Marshal() ([]byte, error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	receipts := json.MarshalFunc(func(r *Receipt) ([]byte, error) { return json.Marshal(r.Marshal()) })
	data, err := json.Marshal(taskFile{taskKind.format(), *t}, json.WithMarshalers(receipts), json.Deterministic(true), jsontext.WithIndent("  "))
	if err != nil {
		return nil, err
	}
	if len(data) >= MaxTaskFileSize {
		return nil, errTaskFileTooLarge
	}
	return append(data, '\n'), nil
}

// ParseTaskFile decodes a task file. It checks the layout only.
func ParseTaskFile(data []byte) (*TaskFile, error) {
	if len(data) > MaxTaskFileSize {
		return nil, errTaskFileTooLarge
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, malformed("the task file is empty; fetch it from the guard again")
	}
	var f taskFile
	err := taskKind.read(data, func() (string, error) {
		err := json.Unmarshal(data, &f, json.RejectUnknownMembers(true), json.WithUnmarshalers(taskUnmarshalers))
		switch at, ok := errors.AsType[*json.SemanticError](err); {
		case err == nil:
			return f.Format, nil
		case !ok || at.Err == nil:
			return "", malformed("the task file: %v", err)
		case errors.Is(err, ErrUnsupported):
			return "", fmt.Errorf("the task file's %.80q: %w", at.JSONPointer, at.Err)
		default:
			return "", malformed("the task file's %.80q: %s", at.JSONPointer, strings.TrimPrefix(at.Err.Error(), ErrMalformed.Error()+": "))
		}
	})
	if err != nil {
		return nil, err
	}
	if err := f.check(); err != nil {
		return nil, err
	}
	return &f.TaskFile, nil
}

var taskUnmarshalers = json.JoinUnmarshalers(
	json.UnmarshalFromFunc(func(in *jsontext.Decoder, r *Receipt) error {
		var data []byte
		if err := json.UnmarshalDecode(in, &data); err != nil {
			return err
		}
		parsed, err := ParseReceipt(data)
		if err == nil {
			*r = *parsed
		}
		return err
	}),
	limited[TaskNode](), limited[TaskInstance](), limited[*Inclusion](),
	json.UnmarshalFromFunc(func(in *jsontext.Decoder, _ *[]byte) error { return withinLimit(in, 2*maxParts) }),
)

// limited stops a list of many small items before it takes up far more memory than the file.
func limited[T any]() *json.Unmarshalers {
	return json.UnmarshalFromFunc(func(in *jsontext.Decoder, _ *T) error { return withinLimit(in, MaxNodes) })
}

func withinLimit(in *jsontext.Decoder, limit int64) error {
	if _, read := in.StackIndex(in.StackDepth()); read >= limit {
		return fmt.Errorf("there are too many: a task has at most %d nodes, each of at most %d parts", MaxNodes, maxParts)
	}
	return errors.ErrUnsupported // which leaves the value to the usual decoding
}

func (t *TaskFile) check() error {
	if len(t.Nodes) == 0 || len(t.Nodes) > MaxNodes || slices.ContainsFunc(t.Nodes, func(n TaskNode) bool { return n.Receipt == nil }) {
		return errTaskNodes
	}
	if t.Proofs == nil {
		return nil
	}
	if len(t.Proofs.Batches) == 0 || len(t.Proofs.Instances) == 0 || slices.Contains(t.Proofs.Batches, nil) {
		return malformed("a task's proofs need batches and instances, none of them null")
	}
	for _, in := range t.Proofs.Instances {
		p := Proof{Batch: t.Proofs.Batches[0], Enrolment: in.Enrolment, Declaration: in.Declaration, Blobs: in.Blobs, Approvals: in.Approvals}
		if err := p.check(); err != nil {
			return err
		}
	}
	return nil
}
