package proxy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard/internal/agent"
	"github.com/rollcall-log/rollcall/internal/chat"
)

const maxModelBytes = 256

// An exchange is the life of one ticket.
type exchange struct {
	*proxy
	api    *chat.API
	ticket Ticket
	// node is the ticket, if that was taken in a task's name.
	node   *agent.Node
	meta   []byte
	body   []byte
	header http.Header // the client's
	// layout is that of the prompt part, and screening decides the response.
	layout    string
	screening func(context.Context) *response

	// Set by parse.
	request   *chat.Request
	malformed *response
	model     string
	upstream  *upstream // nil if the model is unknown
	prompt    []byte
	stream    bool
	spans     chan []byte // nil unless the stream is released in spans

	// Screening may outlive the ticket, so these are all that it writes.
	findings findings

	// Screening touches none of these.
	w        http.ResponseWriter
	id       string
	released []byte
}

func (x *exchange) serve(ctx context.Context) {
	x.id = newID(x.ticket.Instance())
	resp, receipt, err := x.record(ctx)
	if err != nil {
		x.logger.Error("dropped a response that could not be recorded", "error", err)
		panic(http.ErrAbortHandler)
	}
	if x.declared.Strict {
		if err := x.ticket.Logged(ctx); err != nil {
			x.logger.Warn("dropped a response whose record is not known to be logged", "ticket", receipt.Record.Ticket, "error", err)
			panic(http.ErrAbortHandler)
		}
	}
	encoded := receipt.Base64()
	x.receipts.put(x.id, encoded)
	resp.with("Rollcall-Id", x.id)
	if resp.isStream() {
		resp.body = entry.JoinStream(resp.body, receipt)
	} else {
		resp.with("Rollcall-Receipt", encoded)
	}
	if x.released == nil {
		resp.write(x.w)
	} else {
		writeBody(x.w, resp.body[len(x.released):])
	}
	x.logger.Debug("answered", "api", x.api.Name, "ticket", receipt.Record.Ticket, "outcome", resp.outcome, "status", resp.status)
}

// record settles the response and finishes the ticket. The one call of Finish is deferred, so nothing can skip it.
func (x *exchange) record(client context.Context) (resp *response, receipt *entry.Receipt, err error) {
	outcome, parts := entry.Failed, []entry.Part(nil)
	defer func() {
		var finishErr error
		receipt, finishErr = x.ticket.Finish(outcome, parts)
		err = errors.Join(err, finishErr)
	}()
	// The margin leaves time to classify what timed out, and to hash and sign.
	end, margin := time.Now().Add(x.declared.LongestRequest), min(x.declared.LongestRequest/20, time.Second)
	resp = x.recovering(func() *response { return x.settle(client, end.Add(-margin)) })
	// A block of a stream is a stream, so that whoever saves only the body still has the receipt.
	if x.released != nil || (x.stream && resp.outcome == entry.Blocked) {
		resp.after(x.api, x.released)
	}
	if resp.task != nil {
		x.node.Start(resp.task.id, resp.task.manifest)
	}
	found := x.findings.snapshot()
	if parts, err = x.parts(resp.in(x.api), found); err == nil {
		x.monitor(found, resp.outcome, end.Add(-margin/2))
		outcome = resp.outcome
	}
	return resp, nil, err
}

// settle decides the response by the deadline.
func (x *exchange) settle(client context.Context, deadline time.Time) *response {
	ctx, cancel := context.WithDeadline(client, deadline)
	defer cancel()

	if resp := x.outsideTask(); resp != nil {
		return resp
	}
	if x.malformed != nil {
		return x.malformed
	}
	if resp := x.interruption(ctx, client); resp != nil {
		return resp
	}

	// A match against a long text cannot be interrupted, so screening runs aside and may be left behind.
	screened := make(chan *response, 1)
	go func() { screened <- x.recovering(func() *response { return x.screening(ctx) }) }()
	resp := x.await(ctx, screened)
	if resp != nil && resp.outcome == entry.Blocked { // hanging up must not keep a block out of the counts
		return resp
	}
	if interrupted := x.interruption(ctx, client); interrupted != nil {
		return interrupted
	}
	if resp == nil {
		return aborted(statusClientGone, "client_gone", "The client stopped reading.")
	}
	return resp
}

// await releases spans until screening is done. It returns nil if the request must end first.
func (x *exchange) await(ctx context.Context, screened <-chan *response) *response {
	for {
		select {
		case resp := <-screened:
			return resp
		case checked := <-x.spans:
			if x.release(ctx, checked) != nil {
				return nil
			}
		case <-ctx.Done():
			return nil
		case <-x.ticket.Aborted():
			return nil
		}
	}
}

// interruption returns the response to a request that must end now, or nil.
func (x *exchange) interruption(ctx, client context.Context) *response {
	select {
	case <-x.ticket.Aborted():
		return aborted(http.StatusServiceUnavailable, "shutting_down", "The guard is shutting down. Send the request again.").with("Retry-After", "1")
	default:
	}
	switch {
	case client.Err() != nil:
		return aborted(statusClientGone, "client_gone", "The client hung up.")
	case ctx.Err() != nil:
		return refusal(http.StatusGatewayTimeout, "timeout", "The request was not done within the declared limit of %v.", x.declared.LongestRequest)
	}
	return nil
}

// recovering turns a panic into a failure. The panic's value could hold a prompt, so only its type is logged.
func (x *exchange) recovering(step func() *response) (resp *response) {
	defer func() {
		if v := recover(); v != nil {
			x.logger.Error("panic while handling a request", "type", fmt.Sprintf("%T", v), "stack", string(debug.Stack()))
			resp = refusal(http.StatusInternalServerError, "internal_error", "The guard failed while handling the request.")
		}
	}()
	return step()
}

func (x *exchange) parts(resp *response, f found) ([]entry.Part, error) {
	d := f.details
	d.Model = shorten(x.model)
	parts, contentPart := x.nodeParts(resp, f, &d), entry.NewPart
	if x.node != nil {
		contentPart = x.node.Part
	}
	details, err := d.Marshal()
	if err != nil {
		return nil, err
	}
	parts = append(parts,
		entry.NewPart(entry.PartRequest, x.meta, x.body),
		entry.NewPart(entry.PartResponse, entry.ResponseMeta{Status: uint16(resp.status), Stream: resp.isStream()}.Marshal(), resp.body),
		entry.NewPart(entry.PartDetails, details, nil),
	)
	// Each of a model's prompts repeats those before it, so a task's file has only the task's own.
	if resp.task != nil {
		parts = append(parts, contentPart(entry.PartPrompt, []byte(x.layout), x.prompt))
	} else if x.prompt != nil {
		parts = append(parts, entry.NewPart(entry.PartPrompt, []byte(x.layout), x.prompt))
	}
	if resp.reply != nil {
		parts = append(parts, contentPart(entry.PartReply, []byte(x.layout), resp.reply))
	}
	return parts, nil
}

// shorten marks the cut, so that a long name cannot pass for another model's.
func shorten(model string) string {
	if len(model) <= maxModelBytes {
		return model
	}
	const mark = "…"
	return strings.ToValidUTF8(model[:maxModelBytes-len(mark)], "") + mark
}
