package draft

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence"
	"github.com/rollcall-log/rollcall/evidence/claims"
	"github.com/rollcall-log/rollcall/internal/approval"
	"github.com/rollcall-log/rollcall/internal/scan"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/policy"
)

const (
	// maxItems keeps a draft within the size of a policy. Confirmed keys have as many again, so that strangers
	// cannot crowd them out. A provider costs more, for its comments.
	maxItems     = 400
	providerCost = 8
	maxVerifiers = 32
	maxBlobs     = 1 << 20
)

type service struct {
	name      string
	providers []*provider
}

// A provider is a key that has declared a service, which anyone whom the log admits can do.
type provider struct {
	key          entry.PublicKey
	declarations []*declaration
	builds       []*build
	// unproven counts its enrolments with no measurement that could be approved.
	unproven int
}

type declaration struct {
	*entry.Declaration
	id       entry.Hash
	index    uint64
	provider *provider
	// refusal says why the drafted log policy would not accept the declared one, or is nil.
	refusal error
}

// A build is a measurement in authentic evidence that belongs to one of a provider's enrolments.
type build struct {
	*claims.Claims
	first, guards uint64
}

type verifier struct {
	key             entry.PublicKey
	nonces, rulings uint64
}

type surveyor struct {
	*Draft
	ctx          context.Context
	tree         *log.Tree
	declarations map[entry.Hash]*declaration
	blobs        map[entry.Hash]uint64
	// spent is by whether the key is confirmed.
	spent   map[bool]int
	leftOut int
}

func (d *Draft) survey(ctx context.Context, tree *log.Tree) error {
	s := &surveyor{Draft: d, ctx: ctx, tree: tree, declarations: map[entry.Hash]*declaration{}, blobs: map[entry.Hash]uint64{}, spent: map[bool]int{}}
	for _, name := range d.options.Services {
		s.service(name)
	}
	unreadable, err := scan.Entries(ctx, d.Policy.Origin, tree, s.visit, entry.TypeDeclaration, entry.TypeEnrolment, entry.TypeBlob, entry.TypeNonce, entry.TypeRuling)
	if unreadable != nil {
		d.warn("The draft may lack something: %v.", unreadable)
	}
	if s.leftOut > 0 {
		d.warn("%d entries are left out, since a draft has room for only so many. Narrow it with --service, or with --confirm and your provider's fingerprint.", s.leftOut)
	}
	return err
}

func (s *surveyor) visit(e approval.Logged) error {
	switch body := e.Body.(type) {
	case *entry.Declaration:
		s.declaration(e, body)
	case *entry.Enrolment:
		return s.enrolment(e, body)
	case *entry.Blob:
		if _, seen := s.blobs[e.ID]; !seen && len(s.blobs) < maxBlobs {
			s.blobs[e.ID] = e.Index
		}
	case *entry.Nonce:
		s.verifier(e.Signers[0]).nonces++
	case *entry.Ruling:
		s.verifier(e.Signers[0]).rulings++
	}
	return nil
}

func (s *surveyor) afford(key entry.PublicKey, cost int) bool {
	if s.spent[s.confirmed(key)]+cost > maxItems {
		s.leftOut++
		return false
	}
	s.spent[s.confirmed(key)] += cost
	return true
}

// verifier returns a row that is not listed for the person's own key, and once there are too many.
func (s *surveyor) verifier(key entry.PublicKey) *verifier {
	if i := slices.IndexFunc(s.verifiers, func(v *verifier) bool { return v.key == key }); i >= 0 {
		return s.verifiers[i]
	}
	v := &verifier{key: key}
	switch {
	case s.Policy.HasVerifier(key, 0):
	case len(s.verifiers) < maxVerifiers || s.confirmed(key):
		s.verifiers = append(s.verifiers, v)
	default:
		s.leftOut++
	}
	return v
}

func (s *surveyor) service(name string) *service {
	i := slices.IndexFunc(s.services, func(known *service) bool { return known.name == name })
	if i < 0 {
		i, s.services = len(s.services), append(s.services, &service{name: name})
	}
	return s.services[i]
}

func (s *surveyor) declaration(e approval.Logged, body *entry.Declaration) {
	if s.declarations[e.ID] != nil || (len(s.options.Services) > 0 && !slices.Contains(s.options.Services, body.Service)) {
		return
	}
	var p *provider
	for _, known := range s.declarations {
		if known.Service == body.Service && known.provider.key == e.Signers[0] {
			p = known.provider
		}
	}
	cost := 1
	if p == nil {
		cost += providerCost
	}
	if !s.afford(e.Signers[0], cost) {
		return
	}
	if p == nil {
		p = &provider{key: e.Signers[0]}
		owner := s.service(body.Service)
		owner.providers = append(owner.providers, p)
	}
	// A copy of its own, so that keeping it does not keep the bundle.
	kept, _ := entry.ParseUnverified(s.Policy.Origin, slices.Clone(e.Leaf))
	d := &declaration{Declaration: kept.Body.(*entry.Declaration), id: e.ID, index: e.Index, provider: p}
	declared, err := policy.ParseLog(body.LogPolicy)
	if d.refusal = err; err == nil {
		d.refusal = s.Policy.Admits(declared, e.Index)
	}
	s.declarations[e.ID], p.declarations = d, append(p.declarations, d)
}

func (s *surveyor) enrolment(e approval.Logged, body *entry.Enrolment) error {
	d := s.declarations[body.Declaration]
	if d == nil || d.EnrolmentKey != e.Signers[1] {
		return nil
	}
	p := d.provider
	// The evidence comes first, since the collateral need not be read for a measurement that is known.
	files, err := s.files(d.Service, &entry.Enrolment{Evidence: body.Evidence, EvidenceFile: body.EvidenceFile})
	if err != nil {
		return err
	}
	c, _ := evidence.Parse(files.Evidence)
	if c == nil || c.Debug {
		p.unproven++
		return nil
	}
	for _, b := range p.builds {
		if (policy.Measurement{Platform: b.Platform, Registers: b.Measurement}).Matches(c.Platform, c.Measurement) {
			b.guards++
			return nil
		}
	}
	blobs, err := s.read(body)
	if err != nil {
		return err
	}
	// No policy approves it yet. The measurement is set all the same, once the evidence is known to be its own.
	declaration := approval.Logged{Entry: &entry.Entry{ID: d.id, Body: d.Declaration, Signers: []entry.PublicKey{p.key}}, Index: d.index}
	judged, _ := approval.Enrolment(s.Policy, declaration, e, blobs)
	if judged.Measurement == nil {
		p.unproven++
	} else if s.afford(p.key, 1) {
		p.builds = append(p.builds, &build{Claims: judged.Claims, first: e.Index, guards: 1})
	}
	return nil
}

// files is empty if a blob is missing.
func (s *surveyor) files(service string, body *entry.Enrolment) (approval.Files, error) {
	blobs, err := s.read(body)
	files, _ := blobs.Files(service, body)
	return files, err
}

func (s *surveyor) read(body *entry.Enrolment) (approval.Blobs, error) {
	blobs := approval.Blobs{}
	for _, id := range body.Blobs() {
		if index, seen := s.blobs[id]; seen && blobs[id] == nil {
			leaf, readErr := s.tree.Leaf(s.ctx, index)
			e, err := entry.ParseUnverified(s.Policy.Origin, leaf)
			if readErr != nil || err != nil {
				return nil, errors.Join(readErr, err)
			}
			blobs[id] = e.Body.(*entry.Blob)
		}
	}
	return blobs, nil
}

// needs returns the grace that a declaration's guards must have more than.
func (d *declaration) needs(p *policy.Policy) time.Duration {
	return d.AnswerInterval + d.LongestRequest + 2*p.LoggingDelay
}
