package entry

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"time"
)

// MaxEvaluations is the most evaluations in a declaration.
const MaxEvaluations = 32

const (
	evaluationDomain = "rollcall/evaluation/v1\n"
	secondsPerDay    = 24 * 60 * 60
)

// An Evaluation is an auditor's signed statement about a model's files. It names no log, service or provider, so
// whoever runs those files can put it in a [Declaration].
type Evaluation struct {
	Auditor PublicKey `json:"auditor"`
	// Model is the [Component.Digest] of the model that was evaluated.
	Model Hash   `json:"model"`
	Name  string `json:"name"`
	// Date is a midnight in UTC.
	Date time.Time `json:"date"`
	// Result is the auditor's own words, within the limits of [CheckName].
	Result string `json:"result"`
	// Report is the SHA-256 of the full report, or zero.
	Report    Hash   `json:"report,omitzero"`
	Signature []byte `json:"signature"`
}

// Sign sets Auditor and Signature.
func (e *Evaluation) Sign(auditor ed25519.PrivateKey) error {
	e.Auditor = PublicKeyOf(auditor)
	if err := e.check(); err != nil {
		return err
	}
	e.Signature = ed25519.Sign(auditor, e.message())
	return nil
}

// Verify checks that Auditor signed the evaluation, which [Parse] does not. Whether that key is trusted is the
// caller's question.
func (e *Evaluation) Verify() error {
	if err := e.check(); err != nil {
		return err
	}
	if !e.Auditor.verifies(e.message(), e.Signature) {
		return fmt.Errorf("%w: the evaluation %q was changed, or key %v did not sign it", ErrSignature, e.Name, e.Auditor)
	}
	return nil
}

func (e *Evaluation) message() []byte {
	var w writer
	w.AddBytes([]byte(evaluationDomain))
	e.encodeStatement(&w)
	return w.BytesOrPanic()
}

func (e *Evaluation) encodeStatement(w *writer) {
	w.key(e.Auditor)
	w.hash(e.Model)
	w.text8(e.Name)
	w.AddUint32(uint32(e.Date.Unix() / secondsPerDay))
	w.text8(e.Result)
	w.hash(e.Report)
}

func (w *writer) evaluation(e Evaluation) {
	e.encodeStatement(w)
	w.bytes16(e.Signature)
}

func (r *reader) evaluation() Evaluation {
	return Evaluation{
		Auditor: r.key(), Model: r.hash(), Name: r.text8(), Date: time.Unix(int64(r.uint32())*secondsPerDay, 0).UTC(),
		Result: r.text8(), Report: r.hash(), Signature: r.bytes16(),
	}
}

func (e *Evaluation) check() error {
	switch seconds := e.Date.Unix(); {
	case e.Model == Hash{}:
		return errors.New("an evaluation needs the digest of a model, and all zeros is none")
	case seconds < 0 || seconds > MaxUnixTime || seconds%secondsPerDay != 0 || e.Date.Nanosecond() != 0:
		return errors.New("an evaluation's date must be a day in the years 1970 to 9999")
	case CheckName(e.Result) != nil:
		return errors.New("an evaluation's result must be one line of 1 to 255 bytes of UTF-8")
	}
	return errors.Join(CheckName(e.Name), e.Auditor.Check())
}
