package verify

import (
	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/internal/clawguard"
	"github.com/rollcall-log/rollcall/policy"
)

// Imported is what another system's attestation shows. It says nothing of the responses that nobody attested.
type Imported struct {
	System string `json:"system"`
	// Signed holds the fields of the user data that the hardware signed. They are the enclave's own words.
	Signed map[string]string `json:"signed"`
	// BindsResponse is false if the attestation commits to no response at all.
	BindsResponse bool `json:"binds_response"`
	// Statement says in a sentence or two what is bound, and what is not.
	Statement string `json:"statement"`
}

func checkStandalone(p *policy.Policy, c *policy.Checkpoint, in *entry.Inclusion, bodies Bodies, rulings approval.Rulings) (*Result, error) {
	e, err := logged(p, c, in, Standalone, entry.TypeStandalone)
	if err != nil {
		return nil, err
	}
	body := e.Body.(*entry.Standalone)
	service, err := approval.Service(p, body.Service, e)
	if err != nil {
		return nil, &Error{Unapproved, err}
	}
	attested, err := clawguard.Open(body)
	if err != nil {
		return nil, &Error{Standalone, err}
	}
	claims := attested.Claims
	release, err := approval.Imported(p, service, claims, e.Index)
	if err != nil {
		return nil, failed(Unapproved, "%w (imported attestations are approved under standalone_measurements). %s", err, attested.Statement(""))
	}
	enclave := &approval.Instance{ID: e.ID, Service: body.Service, Platform: claims.Platform, Measurement: claims.Measurement}
	if r := rulings.Revocation(enclave); r != nil && r.From <= e.Index {
		return nil, failed(Revoked, "%s", r.Describe())
	}
	if bodies.Request != nil {
		return nil, failed(Request, "an imported attestation binds no request")
	}
	if bodies.Messages != nil || bodies.Reply != nil {
		return nil, failed(Standalone, "an imported attestation binds no parsed content; give the response's bytes")
	}
	r := &Result{Service: body.Service, Platform: claims.Platform, Release: release, Index: e.Index, Witnessed: c.Time,
		EvidenceTime: claims.Time, Checked: []string{}, Unchecked: []string{}}
	var matched string
	if bodies.Response != nil {
		if matched, err = attested.CheckResponse(bodies.Response); err != nil {
			return nil, &Error{Response, err}
		}
		r.Checked = append(r.Checked, entry.PartResponse)
	} else if attested.BindsResponse() {
		r.Unchecked = append(r.Unchecked, entry.PartResponse)
	}
	r.Imported = &Imported{System: body.System, Signed: attested.Fields, BindsResponse: attested.BindsResponse(), Statement: attested.Statement(matched)}
	return r, nil
}
