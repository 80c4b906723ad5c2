package watch

import (
	"path/filepath"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/alert"
	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/exhibit"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/monitor/audit"
	"github.com/rollcall-log/rollcall/policy"
)

// raiseContradiction keeps the exhibit of a receipt that the log contradicts, and raises it as the proof that it is.
func (l *Log) raiseContradiction(proofFile string) (proved bool, err error) {
	x, receipt := exhibitOf(l.policy, proofFile)
	if x == nil {
		return false, nil
	}
	result := exhibit.Check(l.policy, x)
	data, tooLarge := x.Marshal()
	if result.Verdict != exhibit.Proved || tooLarge != nil || x.Code != audit.Equivocation {
		return false, nil //nolint:nilerr // It stays an observation.
	}
	key, name := findingKey(audit.Finding{Code: x.Code, Instance: x.Instance}), exhibit.ReceiptFileName(x.Code, receipt)
	if open, err := l.alerts.IsOpen(key); open || err != nil {
		return open, err
	}
	if err := durable.WriteFile(filepath.Join(l.evidenceDir(), name), data, 0o644); err != nil {
		return false, err
	}
	incident := alert.Incident{Code: string(x.Code), Class: audit.Proof, Service: result.Service, Instances: []entry.Hash{x.Instance},
		Entries: result.Entries, Simulated: result.Simulated, Exhibit: name, Message: marked("A probe caught this. "+result.Statement, result.Simulated)}
	return true, l.alerts.Update(func(c *alert.Change) { c.Raise(key, incident) })
}

// exhibitOf returns nil if the file is gone or shows nothing.
func exhibitOf(p *policy.Policy, proofFile string) (*exhibit.Exhibit, *entry.Receipt) {
	data, err := userfile.Read(proofFile, entry.MaxProofSize)
	if err != nil {
		return nil, nil
	}
	proof, err := entry.ParseProof(data)
	if err != nil {
		return nil, nil
	}
	x, _ := exhibit.FromProof(p, proof)
	return x, proof.Receipt
}
