package ingest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/peer"

	"github.com/rollcall-log/rollcall/entry"
	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

// maxEnrolmentAge leaves ten minutes, for logging and for clocks, below the hour at which the audit calls an
// enrolment stale.
const maxEnrolmentAge = 50 * time.Minute

const (
	invalid          = pb.RefusalReason_REFUSAL_REASON_INVALID
	unauthorized     = pb.RefusalReason_REFUSAL_REASON_UNAUTHORIZED
	unknownReference = pb.RefusalReason_REFUSAL_REASON_UNKNOWN_REFERENCE
	stale            = pb.RefusalReason_REFUSAL_REASON_STALE
	unavailable      = pb.RefusalReason_REFUSAL_REASON_UNAVAILABLE
)

func refuse(reason pb.RefusalReason, format string, args ...any) *pb.Refused {
	// Protocol buffers cannot carry a string that is not UTF-8.
	return &pb.Refused{Reason: reason, Message: strings.ToValidUTF8(fmt.Sprintf(format, args...), "?")}
}

// admit hands a leaf to the log, or says why not.
func (s *Service) admit(ctx context.Context, leaf []byte) (*flight, *pb.Refused) {
	if err := s.available(); err != nil {
		return nil, refuse(unavailable, "%v", err)
	}
	e, unfit := s.parse(ctx, leaf)
	if unfit != nil {
		return nil, unfit
	}
	// A duplicate gets the answers of its first sending, whatever would be said of it today.
	refused := s.judgeFreshly(ctx, e)
	var from *submitter
	if refused == nil {
		var err error
		if from, err = s.submitterOf(e); err != nil {
			return nil, refuse(unavailable, "%v", s.trouble(ctx, err))
		}
	}
	f, err := s.board(e, from)
	switch {
	case errors.Is(err, errBacklog), errors.Is(err, errRate):
		return nil, refuse(unavailable, "%v", err)
	case err != nil:
		return nil, refuse(unavailable, "%v", s.trouble(ctx, err))
	case f == nil:
		return nil, refused
	}
	f.add()
	return f, nil
}

// parse checks signatures, which anyone can make the log do. One address gets no more turns at once than there are
// processors, however many streams it opens, so others get theirs.
func (s *Service) parse(ctx context.Context, leaf []byte) (*entry.Entry, *pb.Refused) {
	var address net.Addr
	if p, ok := peer.FromContext(ctx); ok {
		address = p.Addr
	}
	release, err := s.parsing.Wait(ctx, address)
	if err != nil {
		return nil, refuse(unavailable, "%v", errClosed)
	}
	defer release()
	e, err := entry.Parse(s.origin, leaf)
	if err != nil {
		return nil, refuse(invalid, "%v", err)
	}
	return e, nil
}

// judge returns nil if a well-signed entry may be logged.
func (s *Service) judge(ctx context.Context, e *entry.Entry) *pb.Refused {
	if err := e.Understood(); err != nil {
		return refuse(invalid, "%v", err)
	}
	switch body := e.Body.(type) {
	case *entry.Declaration:
		return s.judgeProvider(body.Service, e.Signers[0])
	case *entry.Standalone:
		return s.judgeProvider(body.Service, e.Signers[0])
	case *entry.Blob:
		if refused := s.judgeRetired(e.Signers[0]); refused != nil {
			return refused
		}
		if declared, err := s.index.get(enrolmentKeyKey(body.Service, e.Signers[0])); err != nil {
			return refuse(unavailable, "%v", s.trouble(ctx, err))
		} else if declared != nil {
			return nil
		}
		return s.judgeProvider(body.Service, e.Signers[0])
	case *entry.Ruling:
		return s.judgeVerifier(e.Signers[0])
	case *entry.Nonce:
		return s.judgeNonce(body, e.Signers[0])
	case *entry.Enrolment:
		if refused := s.judgeReference(ctx, e); refused != nil {
			return refused
		}
		if refused := s.judgeDeclarer(ctx, e); refused != nil {
			return refused
		}
		for _, id := range body.Blobs() {
			if _, refused := s.referred(ctx, e, reference{id: id, role: entry.TypeBlob}); refused != nil {
				return refused
			}
		}
		return s.judgeAge(body)
	case *entry.Batch:
		return s.judgeReference(ctx, e)
	}
	return refuse(invalid, "this log does not take an %v", e.Body.Type())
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

// judgeDeclarer closes the declarations of keys that are retired. Whoever holds such an enrolment key could
// otherwise go on logging enrolments that every audit holds against the service.
func (s *Service) judgeDeclarer(ctx context.Context, enrolment *entry.Entry) *pb.Refused {
	if refused := s.judgeRetired(enrolment.Signers[1]); refused != nil {
		return refused
	}
	ref, _ := referenceOf(enrolment)
	at, refused := s.referred(ctx, enrolment, ref)
	if refused != nil {
		return refused
	}
	declaration, err := s.entryAt(ctx, at.Index)
	if err != nil {
		return refuse(unavailable, "%v", s.trouble(ctx, err))
	}
	if service, key := declaration.Body.(*entry.Declaration).Service, declaration.Signers[0]; s.judgeProvider(service, key) != nil {
		return refuse(unauthorized, "the declaration is signed by key %v, which is no longer a provider of the service %q here; "+
			"declare again with one that is", key, service)
	}
	return nil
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

func (s *Service) judgeReference(ctx context.Context, e *entry.Entry) *pb.Refused {
	ref, _ := referenceOf(e)
	parent, refused := s.referred(ctx, e, ref)
	if refused == nil && parent.Key != ref.signer {
		return refuse(unauthorized, "the %v is signed by key %v, but its %v requires key %v", e.Body.Type(), ref.signer, ref.role, parent.Key)
	}
	return refused
}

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
