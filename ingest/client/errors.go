package client

import (
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall-log/rollcall/log"
	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

// A RefusedError is the log's refusal of an entry. Sending the same entry again at once will not help.
type RefusedError struct {
	Reason pb.RefusalReason
	// Message is the log's own word, and is not trusted.
	Message string
}

func (e *RefusedError) Error() string {
	reason := strings.ToLower(strings.TrimPrefix(e.Reason.String(), "REFUSAL_REASON_"))
	return fmt.Sprintf("the log refused the entry (%s): %.500q", strings.ReplaceAll(reason, "_", " "), e.Message)
}

type unwitnessedError struct{ cause error }

func (unwitnessedError) Error() string {
	return "the log has stored the entry, but no witnessed checkpoint covers it yet; its witnesses may be down, and it will appear once they are back"
}

func (e unwitnessedError) Unwrap() []error { return []error{log.ErrUnreachable, e.cause} }

// quoted keeps the message of a gRPC status, which is the log's own word, short and free of control characters.
func quoted(err error) error {
	if s, isStatus := status.FromError(err); isStatus && err != nil {
		return status.Errorf(s.Code(), "%.500q", s.Message())
	}
	return err
}

func transient(err error) bool {
	if refused, ok := errors.AsType[*RefusedError](err); ok {
		return refused.Reason == pb.RefusalReason_REFUSAL_REASON_UNAVAILABLE
	}
	switch status.Code(err) {
	// A stream that a proxy resets ends with Internal.
	case codes.Unavailable, codes.Canceled, codes.DeadlineExceeded, codes.Aborted, codes.Internal:
		return true
	}
	return false
}

func describe(err error) string {
	if refused, ok := errors.AsType[*RefusedError](err); ok {
		return refused.Message
	}
	message := status.Convert(err).Message()
	has := func(text string) bool { return strings.Contains(message, text) }
	switch {
	case has("remote error: tls:"):
		return `it refused the TLS connection; if it asks for a client certificate, give one that it trusts under "ingest_tls"`
	case has("x509:"):
		_, cause, _ := strings.Cut(message, "x509:")
		return `its certificate does not verify; check the host's name, or give its authority as "ca_file" under "ingest_tls":` + cause
	case has("not look like a TLS handshake"):
		return "it does not speak TLS; write its address without tls://"
	// A server that turns a client away after the handshake is often gone before its reason is read.
	case has("server preface"), has("broken pipe"), has("connection reset"):
		return `no gRPC service answers there; check that the address is the log's grpc port, not its http one, ` +
			`and whether it needs tls:// or a client certificate under "ingest_tls"`
	}
	return message
}
