package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/safeguard"
)

// screen checks the prompt, asks the model, and checks what it said.
func (x *exchange) screen(ctx context.Context) *response {
	prompt, err := x.request.Content()
	if err == nil {
		err = x.admitUnchecked(prompt.Unchecked)
	}
	if err != nil {
		return uncheckable(err)
	}
	if x.upstream == nil {
		return refusal(http.StatusNotFound, "model_not_found", "The request names no model that is declared. GET %s lists them.", modelsPath)
	}
	x.findings.update(func(f *found) { f.prompt = &prompt })
	if _, stopped := x.runSafeguards(ctx, safeguard.Input{On: safeguard.OnPrompt, Content: prompt}); stopped != nil {
		return stopped
	}
	x.findings.update(func(f *found) { f.details.ServedBy = x.upstream.model })
	resp, body, err := x.upstream.ask(ctx, x.api, x.header, x.body)
	if err != nil {
		return x.badGateway(ctx, err)
	}
	defer body.close()
	if resp.status != http.StatusOK {
		return x.screenError(ctx, resp, body, prompt.Turns)
	}
	return x.screenReply(ctx, resp, body, prompt.Turns)
}

// screenReply checks the very bytes that it leaves in resp.
func (x *exchange) screenReply(ctx context.Context, resp *response, body *upstreamBody, history []chat.Turn) *response {
	var parsed interface {
		Reply() ([]byte, error)
		Content() (chat.Content, error)
		Calls() ([]chat.Call, error)
	}
	var err error
	if x.stream {
		s := x.api.NewStream(body, x.config.HoldBack)
		if stopped := x.readStream(ctx, s, history); stopped != nil {
			return stopped
		}
		body.linger()
		parsed, resp.contentType, resp.body = s, typeStream, s.Bytes()
	} else {
		if resp.body, err = io.ReadAll(body); err != nil {
			return x.badGateway(ctx, err)
		}
		resp.contentType = typeJSON
		parsed, err = x.api.ParseResponse(resp.body)
	}
	var content chat.Content
	if err == nil {
		resp.reply, err = parsed.Reply()
	}
	if err == nil {
		content, err = parsed.Content()
	}
	if err != nil {
		return x.badGateway(ctx, unreadable(err))
	}
	if _, stopped := x.checkReply(ctx, content, history, false); stopped != nil {
		return stopped
	}
	if stopped := x.checkCalls(ctx, parsed.Calls); stopped != nil {
		return stopped
	}
	resp.outcome = x.passed()
	return resp
}

// passed returns the outcome of an exchange that nothing stopped.
func (x *exchange) passed() entry.Outcome {
	if x.findings.snapshot().flagged() {
		return entry.Flagged
	}
	return entry.Served
}

// screenError checks an error's body as it would a reply.
func (x *exchange) screenError(ctx context.Context, resp *response, body io.Reader, history []chat.Turn) *response {
	var err error
	if resp.body, err = io.ReadAll(body); err != nil {
		return x.badGateway(ctx, err)
	}
	content, isJSON, err := chat.ErrorContent(resp.body)
	if err != nil {
		return x.badGateway(ctx, unreadable(err))
	}
	if key := x.upstream.Key; key != "" && slices.ContainsFunc(content.Texts, func(text string) bool { return strings.Contains(text, key) }) {
		return x.badGateway(ctx, fmt.Errorf("its error of status %d quotes the guard's credentials", resp.status))
	}
	if _, stopped := x.runSafeguards(ctx, safeguard.Input{On: safeguard.OnReply, Content: content, History: history}); stopped != nil {
		return stopped
	}
	// An error status seldom comes with a reply, but a verifier goes by the bytes alone.
	if reply, err := x.api.Reply(resp.body, false); err == nil {
		if x.node != nil {
			return x.badGateway(ctx, fmt.Errorf("its error of status %d holds a reply, which a task cannot take", resp.status))
		}
		resp.reply = reply
	}
	if resp.outcome, resp.contentType = entry.Failed, typeText; isJSON {
		resp.contentType = typeJSON
	}
	return resp
}

func (x *exchange) checkReply(ctx context.Context, reply chat.Content, history []chat.Turn, partial bool) (passed bool, stopped *response) {
	if err := x.admitUnchecked(reply.Unchecked); err != nil {
		return false, x.badGateway(ctx, unreadable(err))
	}
	x.findings.update(func(f *found) { f.reply = &reply })
	return x.runSafeguards(ctx, safeguard.Input{On: safeguard.OnReply, Content: reply, History: history, Partial: partial})
}

// admitUnchecked notes for the receipt the kinds of content that no safeguard can read, if they are declared.
func (x *exchange) admitUnchecked(kinds []string) error {
	for _, kind := range kinds {
		if kind == chat.HostedTools && x.node != nil {
			return fmt.Errorf("it holds %s, whose calls a task's monitor would not see", chat.Describe(kind))
		}
		if !slices.Contains(x.declared.Unchecked, kind) {
			return fmt.Errorf("it holds %s, and the declaration does not list %q as unchecked", chat.Describe(kind), kind)
		}
	}
	if len(kinds) > 0 {
		x.findings.update(func(f *found) {
			f.details.Unchecked = slices.Compact(slices.Sorted(slices.Values(slices.Concat(f.details.Unchecked, kinds))))
		})
	}
	return nil
}

// runSafeguards returns the response to give if a safeguard stops the exchange. A partial input may neither pass
// nor be stopped.
func (x *exchange) runSafeguards(ctx context.Context, in safeguard.Input) (passed bool, stopped *response) {
	for _, s := range x.safeguards {
		if !slices.Contains(s.on, in.On) {
			continue
		}
		x.findings.begin(s.name, in.On)
		finding, err := s.Check(ctx, in)
		waits := finding.Result == safeguard.Wait && in.Partial
		if err != nil || (!waits && !slices.Contains([]string{safeguard.Pass, safeguard.Flag, safeguard.Block}, finding.Result)) {
			return false, x.safeguardFailed(ctx, s.name, in.On, err)
		}
		x.findings.end(finding)
		switch {
		case waits:
			return false, nil
		case finding.Result == safeguard.Block:
			return false, blocked(s.name, in.On)
		}
	}
	return true, nil
}

func (x *exchange) safeguardFailed(ctx context.Context, name, on string, err error) *response {
	if errors.Is(err, safeguard.ErrTooLong) {
		return refusal(http.StatusBadRequest, on+"_too_long", "The %s is too long for the safeguard %q to check.", on, name)
	}
	if ctx.Err() == nil {
		x.logger.Error("a safeguard failed", "safeguard", name, "on", on, "error", err)
	}
	return refusal(http.StatusInternalServerError, "safeguard_failed", "The safeguard %q could not check the %s.", name, on)
}

func unreadable(err error) error { return fmt.Errorf("its response cannot be checked: %w", err) }

func uncheckable(err error) *response {
	return refusal(http.StatusBadRequest, "uncheckable_request", "The guard cannot check this request: %v.", err)
}

// badGateway shows err to the client, so its text must be our own.
func (x *exchange) badGateway(ctx context.Context, err error) *response {
	if ctx.Err() == nil {
		x.logger.Warn("the upstream failed", "error", err, "network", networkCause(err))
	}
	return refusal(http.StatusBadGateway, "upstream_failed", "The model server failed: %v.", err)
}
