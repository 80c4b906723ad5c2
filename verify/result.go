package verify

import (
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

// A Result is what a proof shows.
type Result struct {
	Service string `json:"service"`
	// Simulated means that no hardware stands behind the result.
	Simulated bool   `json:"simulated"`
	Platform  string `json:"platform"`
	// Release is the policy's name for the enclave's measurement, or else that of the ruling that approves it.
	Release string `json:"release"`
	// Chip and GPUs identify the hardware, where its evidence does. GPU evidence can be relayed from elsewhere.
	Chip string   `json:"chip,omitempty"`
	GPUs []string `json:"gpus,omitempty"`
	// RulingsThrough is set by [Recent.Check]: nothing was revoked by then. Otherwise revocations are not known.
	RulingsThrough time.Time `json:"rulings_through,omitzero"`
	// Index is where the record's batch, or the standalone attestation, is in the log. It was there by Witnessed.
	Index     uint64    `json:"index"`
	Witnessed time.Time `json:"witnessed"`
	// EvidenceTime is the evidence's own date or, if it has none, that of its enrolment's checkpoint.
	// Only an audit can tell whether the enrolment was logged within an hour of that.
	EvidenceTime time.Time `json:"evidence_time"`
	// Checked names the parts whose content was given or embedded, and matches. Unchecked names the others.
	Checked   []string `json:"checked"`
	Unchecked []string `json:"unchecked"`
	// ReasoningUncompared is set on the last turn of a conversation whose history quotes reasoning. No proof attests that.
	ReasoningUncompared bool `json:"reasoning_uncompared,omitzero"`

	// Exactly one of Record and Imported is set.
	Record   *Record   `json:"record,omitempty"`
	Imported *Imported `json:"imported,omitempty"`
}

// A Record is what a guard attested about one request.
type Record struct {
	Instance entry.Hash    `json:"instance"`
	Ticket   uint64        `json:"ticket"`
	Kind     entry.Kind    `json:"kind"`
	Outcome  entry.Outcome `json:"outcome"`

	Declaration entry.Hash `json:"declaration"`
	// Reviewed is false if the policy accepted the declaration without naming it: safeguards not reviewed.
	Reviewed bool `json:"reviewed"`
	// Approvals are the rulings that stand in for lines of the policy.
	Approvals  []Approval        `json:"approvals,omitempty"`
	Models     []entry.Component `json:"models"`
	Safeguards []entry.Component `json:"safeguards"`
	// UncheckedKinds are the kinds of content, such as "images", that the declaration lets pass unread.
	// Details says which of them this exchange held.
	UncheckedKinds []string `json:"unchecked_kinds,omitempty"`
	// Agents is nil unless the declaration provides for tasks.
	Agents *entry.Agents `json:"agents,omitempty"`
	// Model is the one of Models whose reply was released. It is nil if there was none, or the proof does not say.
	Model       *entry.Component `json:"model,omitempty"`
	Evaluations []Evaluation     `json:"evaluations,omitempty"`
	// Reply is the text of the reply, if that part was checked. It is the model's: quote it for a terminal.
	Reply string `json:"reply,omitempty"`

	// Request, Response and Details are nil if their opening was removed.
	Request  *entry.RequestMeta  `json:"request,omitempty"`
	Response *entry.ResponseMeta `json:"response,omitempty"`
	Details  *entry.Details      `json:"details,omitempty"`
}

// An Approval is a verifier's ruling, at a log index, for the guard's "declaration" or "measurement".
type Approval struct {
	Of       string          `json:"of"`
	Verifier entry.PublicKey `json:"verifier"`
	Index    uint64          `json:"index"`
}
