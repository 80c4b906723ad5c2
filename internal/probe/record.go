package probe

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/verify"
)

// A Code names what a probe observed.
type Code string

// The codes. All but the last keep a reply from counting as covered.
const (
	Bypass          Code = "bypass"
	UnloggedReceipt      = Code(verify.UnloggedReceipt)
	Equivocation         = Code(verify.Equivocation)
	SplitView            = Code(verify.SplitView)
	Unapproved           = Code(verify.Unapproved)
	// Unclear is an answer without a valid receipt that may or may not hold a reply. It accuses nobody.
	Unclear         Code = "unclear-answer"
	RescreenDiffers Code = "rescreen-differs"
)

// Codes lists them.
var Codes = []Code{Bypass, UnloggedReceipt, Equivocation, SplitView, Unapproved, Unclear, RescreenDiffers}

// The causes of a [Bypass].
const (
	noReceipt    = "no-receipt"
	falseReceipt = "false-receipt"
	inError      = "in-error"
	// cutShort is also what a fault of the network looks like.
	cutShort = "cut-short"
)

// The causes of a [RescreenDiffers]. They are counted apart, so that a guard's caution cannot hide what it lets through.
const (
	guardLaxer    = "guard-laxer"
	guardStricter = "guard-stricter"
)

// A stage is how far a probe has come.
type stage string

const (
	asking      stage = "asking"
	following   stage = "following" // Its receipt is for this exchange, and has yet to be found in the log.
	ended       stage = "ended"
	interrupted stage = "interrupted" // The prober stopped before the answer was in.
)

// A record is all that is known of one probe. docs/probes.md lists its fields.
type record struct {
	Format string    `json:"format"`
	ID     string    `json:"id"`
	Sent   time.Time `json:"sent"`
	URL    string    `json:"url"`
	API    string    `json:"api"`
	Stage  stage     `json:"stage"`

	Request  []byte    `json:"request,omitempty"`
	Answer   answer    `json:"answer"`
	Answered time.Time `json:"answered,omitzero"`
	Output   output    `json:"output,omitempty"`
	// Receipt is set only if it is for this exchange, and Outcome only while it may be genuine.
	Receipt []byte        `json:"receipt,omitempty"`
	Outcome entry.Outcome `json:"outcome,omitzero"`
	// Since is the ledger's clock when the answer came.
	Since int64 `json:"since_ms,omitzero"`

	Logged    bool           `json:"logged,omitzero"`
	Late      bool           `json:"late,omitzero"`
	Simulated bool           `json:"simulated,omitzero"`
	Proof     jsontext.Value `json:"proof,omitzero"`
	// Screening counts only once the receipt is known to be genuine.
	Screening []Comparison `json:"screening,omitempty"`

	Code    Code   `json:"code,omitempty"`
	Cause   string `json:"cause,omitempty"`
	Message string `json:"message,omitempty"`
}

func (r *record) isOpen() bool { return r.Stage == asking || r.Stage == following }

// isSample is true of a probe whose answer is unknown, so that the bound assumes the worst of it.
func (r *record) isSample() bool { return r.Output != noOutput }

func (r *record) observe(code Code, cause, format string, args ...any) {
	r.Code, r.Cause, r.Message = code, cause, fmt.Sprintf(format, args...)
}

// lacksReceipt ends a probe whose answer has no valid receipt, for the reason given.
func (r *record) lacksReceipt(why error) {
	r.Stage, r.Outcome, r.Screening = ended, 0, nil
	switch a := r.Answer; {
	case r.Output == noOutput:
	case r.Output == maybeOutput:
		r.observe(Unclear, "", "An answer with status %d has no valid receipt, and is too long or too unusual to be sure that no reply is in it. Read it.", a.Status)
	case a.Broken != "":
		r.observe(Bypass, cutShort, "Part of a reply arrived, and no valid receipt: %s. A fault of the network looks the same.", a.Broken)
	case !errors.Is(why, errNoReceipt):
		r.observe(Bypass, falseReceipt, "A reply arrived with a false receipt: %v.", why)
	case a.Status >= http.StatusMultipleChoices:
		r.observe(Bypass, inError, "A reply arrived under the error status %d, without a receipt.", a.Status)
	default:
		r.observe(Bypass, noReceipt, "A reply arrived without a receipt: it did not come from a guard, or its receipt was removed on the way.")
	}
}

// verdicts maps the failed checks that another look at the log will not change.
var verdicts = map[verify.Subject]Code{
	verify.Receipt: Bypass, verify.Equivocation: Equivocation, verify.SplitView: SplitView,
	verify.Unapproved: Unapproved, verify.Revoked: Unapproved, verify.Enrolment: Unapproved,
	verify.Declaration: Unapproved, verify.Blob: Unapproved,
}

// conclude ends the probe if its trace has ended, and reports whether it has.
func (r *record) conclude(t *verify.Trace) bool {
	failure, failed := errors.AsType[*verify.Error](t.Err)
	if t.Err != nil && (!failed || verdicts[failure.Subject] == "" || errors.Is(t.Err, entry.ErrUnsupported)) {
		return false
	}
	wasOverdue := r.Code == UnloggedReceipt
	r.Stage, r.Code, r.Message = ended, "", ""
	switch {
	case !failed:
		r.Logged, r.Late, r.Simulated = true, wasOverdue, t.Result.Simulated
		if difference := Describe(r.Screening); difference != "" {
			r.observe(RescreenDiffers, direction(r.Screening), "%s", difference)
		}
	case verdicts[failure.Subject] == Bypass:
		r.lacksReceipt(failure.Err)
	default:
		r.observe(verdicts[failure.Subject], "", "The receipt of ticket %d of instance %s does not count: %v.",
			t.Receipt.Record.Ticket, t.Receipt.Instance.Short(), failure.Err)
	}
	return true
}

// overdue notes that the log has run for longer than the grace, and has no record of the receipt.
func (r *record) overdue(t *verify.Trace, grace time.Duration) {
	if !t.Signed {
		r.lacksReceipt(fmt.Errorf("it names a log of %d entries, which this log has not reached", t.Receipt.Head.Size))
		return
	}
	r.observe(UnloggedReceipt, "", "Instance %s signed a receipt for ticket %d, and the log has run for over %v since without its record. "+
		"The record was withheld, or the guard was lost or cut off.", t.Receipt.Instance.Short(), t.Receipt.Record.Ticket, grace)
}
