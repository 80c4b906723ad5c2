package ingest

import (
	"context"
	"slices"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

// maxEnrolmentAge leaves ten minutes, for logging and for clocks, below the hour at which the audit calls an
// enrolment stale.
const maxEnrolmentAge = 50 * time.Minute

// judge says why a well-signed entry may not be logged or, if it may, whose share it takes.
func (s *Service) judge(ctx context.Context, e *entry.Entry) (*submitter, *pb.Refused) {
	if err := e.Understood(); err != nil {
		return nil, refuse(invalid, "%v", err)
	}
	signer := e.Signers[0]
	switch body := e.Body.(type) {
	case *entry.Declaration:
		return &submitter{id: serviceID(body.Service)}, s.judgeProvider(body.Service, signer)
	case *entry.Standalone:
		return &submitter{id: serviceID(body.Service)}, s.judgeProvider(body.Service, signer)
	case *entry.Blob:
		return &submitter{id: serviceID(body.Service)}, s.judgeBlob(ctx, body, signer)
	case *entry.Ruling:
		return &submitter{verifier: true, id: entry.Hash(signer)}, s.judgeVerifier(signer)
	case *entry.Nonce:
		return &submitter{verifier: true, id: entry.Hash(signer)}, s.judgeNonce(body, signer)
	}
	ref, ok := referenceOf(e)
	if !ok {
		return nil, refuse(invalid, "this log does not take an %v", e.Body.Type())
	}
	parent, refused := s.referred(ctx, e, ref)
	switch {
	case refused != nil:
		return nil, refused
	case parent.Key != ref.signer:
		return nil, refuse(unauthorized, "the %v is signed by key %v, but its %v requires key %v", e.Body.Type(), ref.signer, ref.role, parent.Key)
	case e.Body.Type() == entry.TypeEnrolment:
		refused = s.judgeEnrolment(ctx, e, parent)
	}
	return &submitter{id: parent.Service}, refused
}

func (s *Service) judgeBlob(ctx context.Context, blob *entry.Blob, key entry.PublicKey) *pb.Refused {
	if refused := s.judgeRetired(key); refused != nil {
		return refused
	}
	if declared, err := s.index.get(enrolmentKeyKey(blob.Service, key)); err != nil {
		return refuse(unavailable, "%v", s.trouble(ctx, err))
	} else if declared != nil {
		return nil
	}
	return s.judgeProvider(blob.Service, key)
}

func (s *Service) judgeProvider(service string, key entry.PublicKey) *pb.Refused {
	if slices.Contains(s.cfg.Providers[service], key) {
		return nil
	}
	return refuse(unauthorized, "key %v is not a provider of the service %q here; ask the log's operator to list it", key, service)
}

func (s *Service) judgeRetired(key entry.PublicKey) *pb.Refused {
	if slices.Contains(s.cfg.RetiredEnrolmentKeys, key) {
		return refuse(unauthorized, "the enrolment key %v is retired here; declare again with a new one", key)
	}
	return nil
}

// judgeEnrolment closes the declarations of keys that are retired. Whoever holds such an enrolment key could
// otherwise go on logging enrolments that every audit holds against the service.
func (s *Service) judgeEnrolment(ctx context.Context, e *entry.Entry, declared *location) *pb.Refused {
	if refused := s.judgeRetired(e.Signers[1]); refused != nil {
		return refused
	}
	declaration, err := s.entryAt(ctx, declared.Index)
	if err != nil {
		return refuse(unavailable, "%v", s.trouble(ctx, err))
	}
	if service, key := declaration.Body.(*entry.Declaration).Service, declaration.Signers[0]; s.judgeProvider(service, key) != nil {
		return refuse(unauthorized, "the declaration is signed by key %v, which is no longer a provider of the service %q here; "+
			"declare again with one that is", key, service)
	}
	body := e.Body.(*entry.Enrolment)
	for _, id := range body.Blobs() {
		if _, refused := s.referred(ctx, e, reference{id: id, role: entry.TypeBlob}); refused != nil {
			return refused
		}
	}
	return s.judgeAge(body)
}

func (s *Service) judgeVerifier(key entry.PublicKey) *pb.Refused {
	if slices.Contains(s.cfg.Verifiers, key) {
		return nil
	}
	return refuse(unauthorized, "key %v is not a verifier here; ask the log's operator to list it", key)
}

func (s *Service) judgeNonce(nonce *entry.Nonce, key entry.PublicKey) *pb.Refused {
	if refused := s.judgeVerifier(key); refused != nil {
		return refused
	}
	if _, err := s.cfg.Policy.Open(nonce.Checkpoint); err != nil {
		return refuse(invalid, "the nonce must hold a cosigned checkpoint of this log: %v", err)
	}
	return nil
}

func (s *Service) judgeAge(enrolment *entry.Enrolment) *pb.Refused {
	checkpoint, err := s.cfg.Policy.Open(enrolment.Checkpoint)
	if err != nil {
		return refuse(invalid, "the enrolment must hold a cosigned checkpoint of this log: %v", err)
	}
	age := max(time.Since(checkpoint.Time), s.view.Load().Checkpoint.Time.Sub(checkpoint.Time))
	if age > maxEnrolmentAge {
		return refuse(stale, "the enrolment's checkpoint is %v old, over the limit of %v; enrol again with the newest "+
			"checkpoint, and if it is the newest, check the clocks of the log and its witnesses", age.Round(time.Second), maxEnrolmentAge)
	}
	return nil
}

// A reference is an entry's claim that an earlier one authorises its signer.
type reference struct {
	id     entry.Hash
	role   entry.Type
	signer entry.PublicKey
}

func referenceOf(e *entry.Entry) (reference, bool) {
	switch body := e.Body.(type) {
	case *entry.Enrolment:
		return reference{body.Declaration, entry.TypeDeclaration, e.Signers[1]}, true
	case *entry.Batch:
		return reference{body.Instance, entry.TypeEnrolment, e.Signers[0]}, true
	}
	return reference{}, false
}

func (r reference) namesA(l *location) bool { return l != nil && l.Role == r.role }

// referred finds what an entry names.
func (s *Service) referred(ctx context.Context, e *entry.Entry, ref reference) (*location, *pb.Refused) {
	// References point backwards in the log, so what this one names has to land first.
	if f := s.flights.get(ref.id); f != nil {
		if _, err := f.awaitIndex(ctx); err != nil {
			return nil, refuse(unavailable, "%v", errClosed)
		}
	}
	parent, err := s.index.locate(ref.id)
	switch {
	case err != nil:
		return nil, refuse(unavailable, "%v", s.trouble(ctx, err))
	case !ref.namesA(parent):
		return nil, refuse(unknownReference, "the %v names the %v %v, which is not in the log; submit that first", e.Body.Type(), ref.role, ref.id)
	}
	return parent, nil
}
