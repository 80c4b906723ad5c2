package verify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/entry"
)

// An accepted response has passed every check, and its receipt is on disk.
type accepted struct {
	outcome                   entry.Outcome
	stream, simulated, logged bool
}

func (x *exchange) accept(status int, header http.Header, received []byte) (*accepted, *refusal) {
	if len(received) > MaxBodySize {
		return nil, tooLarge()
	}
	receipt, r := findReceipt(status, header, received)
	if r != nil {
		return nil, r
	}
	return x.trust(receipt, header.Get(IDHeader), func(key entry.PublicKey) (bool, error) { return x.matches(receipt, key, status, received) })
}

func tooLarge() *refusal {
	return refuse(http.StatusBadGateway, "too_large", fmt.Errorf("the response is over the limit of %d bytes", MaxBodySize))
}

// trust checks a receipt's signer, then that it matches the exchange, and keeps it under the id.
func (x *exchange) trust(receipt *entry.Receipt, id string, matches func(entry.PublicKey) (stream bool, err error)) (*accepted, *refusal) {
	ctx, cancel := context.WithTimeout(x.req.Context(), x.options.LogTimeout)
	defer cancel()
	guard, err := x.log.signer(ctx, receipt)
	if err == nil {
		err = x.keeper.trusts(receipt.Instance)
	}
	if err != nil {
		return nil, refusalOf(err, "log_unavailable")
	}
	stream, err := matches(guard.enrolment.Signers[0])
	if err != nil {
		return nil, falseReceipt(err)
	}
	kept, err := x.keeper.keep(id, receipt)
	switch {
	case errors.Is(err, errBadID) && receipt.Record.Kind == entry.Action:
		return nil, falseReceipt(errors.New("it is the result of an earlier call"))
	case errors.Is(err, errBadID):
		return nil, falseReceipt(err)
	case err != nil:
		return nil, refuse(http.StatusInternalServerError, "not_kept", fmt.Errorf("its receipt could not be kept: %w", err))
	}
	if x.options.WaitForLog {
		ctx, cancel := context.WithTimeout(x.req.Context(), x.options.LogTimeout)
		defer cancel()
		if err := x.keeper.await(ctx, kept); err != nil {
			return nil, refusalOf(fmt.Errorf("receipt %s: %w", kept.id, err), "not_logged")
		}
	}
	return &accepted{receipt.Record.Outcome, stream, guard.judged.Simulated, x.options.WaitForLog}, nil
}

func isStream(header http.Header) bool {
	mediaType, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	return mediaType == typeStream
}

func findReceipt(status int, header http.Header, received []byte) (receipt *entry.Receipt, r *refusal) {
	var err error
	switch encoded := header.Get(ReceiptHeader); {
	case encoded != "":
		receipt, err = ReadReceipt([]byte(ReceiptHeader + ": " + encoded))
	case isStream(header) && bytes.Contains(received, []byte(entry.ReceiptLinePrefix)):
		_, receipt, err = entry.SplitStream(received)
	default:
		return nil, refuse(http.StatusBadGateway, "receipt_missing", fmt.Errorf(
			"the response (status %d) has no receipt: it did not come from a guard, or its receipt was lost on the way", status))
	}
	if err != nil {
		return nil, falseReceipt(err)
	}
	return receipt, nil
}

var errIncomplete = errors.New("the receipt lacks a part, or an opening was removed on the way")

// matches checks that a well-signed receipt is for this request and this response.
func (x *exchange) matches(r *entry.Receipt, key entry.PublicKey, status int, received []byte) (stream bool, err error) {
	var rec Record
	if err := rec.readOpenings(r); err != nil {
		return false, err
	}
	switch {
	case r.Record.Kind != x.kind:
		return false, fmt.Errorf("the receipt is of the kind %v", r.Record.Kind)
	case rec.Request == nil || rec.Response == nil || rec.Details == nil || slices.ContainsFunc(r.Parts, isSealed):
		return false, errIncomplete
	case rec.Request.Nonce != x.meta.Nonce:
		return false, errors.New("the receipt has another nonce: the response is a replay, or a gateway drops the " + nonceHeader + " header")
	case *rec.Request != x.meta:
		return false, errors.New("the guard received another method, path or query than was sent")
	case int(rec.Response.Status) != status:
		return false, fmt.Errorf("the guard answered with status %d, and %d arrived", rec.Response.Status, status)
	}
	if x.kind == entry.Inference {
		if err := inTask(r, rec.Details, strings.TrimSpace(x.req.Header.Get(taskHeader))); err != nil {
			return false, err
		}
	}
	_, err = openParts(&entry.Proof{Receipt: r}, key, Bodies{Request: x.body, Response: received})
	if isAbout(err, Request) || isAbout(err, Response) {
		err = fmt.Errorf("something on the way changed a body, which gateways must pass on byte for byte, without keep-alive lines: %w", err)
	}
	return rec.Response.Stream, err
}

// label also replaces the headers that decide how a body is read, since nothing signs them.
func (a *accepted) label(header http.Header, body []byte) {
	if a.stream {
		setType(header, typeStream)
	} else {
		setPlainType(header, body)
	}
	header.Set(CheckHeader, "receipt")
	if a.logged {
		header.Set(CheckHeader, "logged")
	}
	header.Set(outcomeHeader, a.outcome.String())
	if a.simulated {
		header.Set(evidenceHeader, "SIMULATED")
	}
}

func setPlainType(header http.Header, body []byte) {
	if jsontext.Value(body).IsValid() {
		setType(header, typeJSON)
	} else {
		setType(header, "text/plain; charset=utf-8")
	}
}
