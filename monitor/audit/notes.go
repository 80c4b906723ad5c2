package audit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/entry"
)

// delayAllowance is how long after an instance's last request its records may arrive without remark.
const delayAllowance = time.Hour

// lifetimeNotes raises no finding, since a log that held batches back looks the same.
func (inst *instance) lifetimeNotes(declared *entry.Declaration) []string {
	if inst.LastRecord.Sub(inst.Expires) <= declared.LongestRequest+delayAllowance {
		return nil
	}
	return []string{fmt.Sprintf("Instance %s logged records at %s, long after its lifetime ended at %s. "+
		"Unless they were held back, a witness is backdating its cosignatures to keep it alive; revoke the instance.",
		inst.ID.Short(), inst.LastRecord.Format(time.RFC3339), inst.Expires.Format(time.RFC3339))}
}

func (a *Auditor) declarationNotes(id entry.Hash, d *entry.Declaration, reviewed bool) (notes []string) {
	note := func(format string, args ...any) {
		notes = append(notes, fmt.Sprintf("Declaration %s (serial %d): ", id.Short(), d.Serial)+fmt.Sprintf(format, args...))
	}
	if !reviewed {
		note("safeguards not reviewed. The policy accepts any declaration of this service.")
	}
	var asserted []string
	for _, c := range slices.Concat(d.Models, d.Safeguards) {
		if c.Binding == entry.Asserted {
			asserted = append(asserted, fmt.Sprintf("%q", c.Name))
		}
	}
	if d.Agents != nil && d.Agents.Planner.Binding == entry.Asserted {
		asserted = append(asserted, fmt.Sprintf("the planner %q", d.Agents.Planner.Name))
	}
	if len(asserted) > 0 {
		note("only the provider's word stands behind %s (asserted).", strings.Join(asserted, ", "))
	}
	if len(d.Unchecked) > 0 {
		note("no safeguard reads these kinds of content, which pass unchecked: %q.", d.Unchecked)
	}
	p := a.policy
	if needed := d.AnswerInterval + d.LongestRequest + 2*p.LoggingDelay; p.Grace <= needed {
		note("the policy's grace of %v is too short, so an honest guard may show absences. It must exceed %v: "+
			"the answer interval of %v, the longest request of %v, and twice the logging delay of %v.",
			p.Grace, needed, d.AnswerInterval, d.LongestRequest, p.LoggingDelay)
	}
	return notes
}

func (a *Auditor) generalNotes(gpus bool) (notes []string) {
	if a.caveat != "" {
		notes = append(notes, a.caveat)
	}
	if gpus {
		notes = append(notes, "GPU evidence shows only that genuine GPUs answered each enrolment's challenge. "+
			"It could be relayed from another machine, and their firmware was not judged.")
	}
	return notes
}
