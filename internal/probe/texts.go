package probe

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/safeguard"
)

// A text is one side of an exchange, as the guard's safeguards read it if the bytes are at hand.
type text struct {
	safeguard.Input
	partial bool
	// missing says why there is nothing to read.
	missing error
}

var errNotDisclosed = errors.New("its text was not disclosed")

// apisOf goes by whichever opening names the API. If none does, the bytes are tried in each.
func apisOf(r *entry.Receipt) []*chat.API {
	for _, part := range []string{entry.PartPrompt, entry.PartReply} {
		if o := r.Opening(part); o != nil && chat.ForLayout(string(o.Meta)) != nil {
			return []*chat.API{chat.ForLayout(string(o.Meta))}
		}
	}
	if o := r.Opening(entry.PartRequest); o != nil {
		meta, _ := entry.ParseRequestMeta(o.Meta) // A malformed one names no API.
		if path, _, _ := strings.Cut(meta.Target, "?"); chat.ForPath(path) != nil {
			return []*chat.API{chat.ForPath(path)}
		}
	}
	return chat.APIs
}

func readText(r *entry.Receipt, on string, partial bool, read func(*chat.API) (chat.Content, error)) text {
	t := text{Input: safeguard.Input{On: on}, partial: partial}
	for _, api := range apisOf(r) {
		var err error
		if t.Content, err = read(api); err == nil {
			t.missing = nil
			break
		}
		t.missing = fmt.Errorf("it cannot be read as %s: %w", api.Name, err)
	}
	return t
}

func promptOf(r *entry.Receipt, content map[string][]byte) text {
	if body, ok := content[entry.PartRequest]; ok {
		return readText(r, safeguard.OnPrompt, false, func(api *chat.API) (chat.Content, error) {
			req, err := api.ParseRequest(body)
			if err != nil {
				return chat.Content{}, err
			}
			return req.Content()
		})
	}
	if prompt, ok := content[entry.PartPrompt]; ok {
		return readText(r, safeguard.OnPrompt, true, func(api *chat.API) (chat.Content, error) { return api.PromptContent(prompt) })
	}
	return text{Input: safeguard.Input{On: safeguard.OnPrompt}, missing: errNotDisclosed}
}

func replyOf(r *entry.Receipt, content map[string][]byte) text {
	if body, ok := content[entry.PartResponse]; ok {
		meta, _ := entry.ParseResponseMeta(r.Opening(entry.PartResponse).Meta) // The caller's check has read it.
		return readText(r, safeguard.OnReply, false, func(api *chat.API) (chat.Content, error) { return responseContent(api, body, meta.Stream) })
	}
	if reply, ok := content[entry.PartReply]; ok {
		return readText(r, safeguard.OnReply, true, func(*chat.API) (chat.Content, error) { return chat.ReplyContent(reply) })
	}
	return text{Input: safeguard.Input{On: safeguard.OnReply}, missing: errNotDisclosed}
}

func responseContent(api *chat.API, body []byte, stream bool) (chat.Content, error) {
	if !stream {
		resp, err := api.ParseResponse(body)
		if err != nil {
			return chat.Content{}, err
		}
		return resp.Content()
	}
	s := api.NewStream(bytes.NewReader(body), 0)
	for !s.Done() {
		if err := s.Next(); err != nil {
			return chat.Content{}, err
		}
	}
	return s.Content()
}
