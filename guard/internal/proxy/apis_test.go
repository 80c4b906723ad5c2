package proxy

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/canned"
	"github.com/rollcall-log/rollcall/internal/chat"
)

func askOf(api *chat.API, content any, stream bool) string {
	key := map[bool]string{true: "input", false: "messages"}[api == chat.Responses]
	return string(marshal(object{"model": "big", "stream": stream, key: []object{{"role": "user", "content": content}}}))
}

func TestEachAPIIsServedAndBlockedInItsOwnShape(t *testing.T) {
	for _, api := range chat.APIs {
		eachMode(t, func(t *testing.T, stream bool) {
			r := newRig(t, canned.Handler())
			r.api = api
			for _, prompt := range []string{"Hello", `Call add: {"a":1}`} {
				if a := r.chat(askOf(api, prompt, stream), 200, entry.Served); a.details.ServedBy != "big" || a.receipt.Opening(entry.PartReply) == nil {
					t.Errorf("%s: got %+v", api.Name, a.details)
				}
			}
			status, shape := 403, api.Error
			if stream {
				status, shape = 200, api.ErrorEvents
			}
			for prompt, on := range map[string]string{denied: "prompt", "Say backwards: hsifdrows": "reply"} {
				a := r.chat(askOf(api, prompt, stream), status, entry.Blocked)
				want := shape(403, on+"_blocked", fmt.Sprintf(`The safeguard "deny" blocked the %s.`, on))
				if !a.receipt.Opening(entry.PartResponse).Matches(want) || (a.details.ServedBy == "") != (on == "prompt") {
					t.Errorf("%s: got %s, %+v", api.Name, a.body, a.details)
				}
			}
		})
	}
}

func TestOnlyDeclaredAPIsAreServed(t *testing.T) {
	r := newRig(t, canned.Handler(), func(o *Options) { o.Config.APIs = []string{chat.Responses.Name} })
	for _, path := range []string{chat.Messages.Path, chat.Messages.Path + "/count_tokens"} {
		a := r.do(http.MethodPost, path, askOf(chat.Messages, "Hello", false), "Anthropic-Version", "2023-06-01")
		if a.status != 404 || !strings.Contains(a.body, `"not_found_error"`) || !strings.Contains(a.body, "POST to /v1/responses.") || r.asked.Load() != 0 {
			t.Errorf("%s: got %d %s", path, a.status, a.body)
		}
	}
}

func TestUncheckedContentNeedsTheDeclarationAndShowsInTheReceipt(t *testing.T) {
	image := object{"type": "image_url", "image_url": object{"url": "data:image/png;base64," + strings.Repeat("AAAA", 100)}}
	withAudio := answering(200, `{"choices":[{"message":{"audio":{"data":"AAAA","transcript":"Hi"}}}]}`)
	declaring := func(kinds ...string) *rig {
		return newRig(t, withAudio, func(o *Options) { o.Declaration.Unchecked = kinds })
	}
	request := askOf(chat.Completions, []object{image}, false)
	if a := declaring(chat.Audio).chat(request, 400, entry.Failed); !strings.Contains(a.body, `does not list \"images\"`) {
		t.Errorf("got %s", a.body)
	}
	if a := declaring(chat.Images).chat(request, 502, entry.Failed); !slices.Equal(a.details.Unchecked, []string{chat.Images}) {
		t.Errorf("got %+v", a.details)
	}
	r := declaring(chat.Kinds...)
	if a := r.chat(request, 200, entry.Served); !slices.Equal(a.details.Unchecked, []string{chat.Audio, chat.Images}) {
		t.Errorf("got %+v", a.details)
	}
	r.chat(askOf(chat.Completions, []object{image, {"type": "text", "text": denied}}, false), 403, entry.Blocked)
}

func TestModelNames(t *testing.T) {
	named := func(name string) string { return strings.Replace(ask("Hello", false), "big", name, 1) }
	r := newRig(t, canned.Handler(), func(o *Options) { o.Config.Aliases = map[string]string{"mini": "small"} })
	if a := r.chat(named("mini"), 200, entry.Served); a.details.Model != "mini" || a.details.ServedBy != "small" {
		t.Errorf("got %+v", a.details)
	}
	for _, name := range []string{"Big", "", AnyModel} {
		if a := r.chat(named(name), 404, entry.Failed); a.errorCode() != "model_not_found" || r.asked.Load() != 1 {
			t.Errorf("%q: got %s", name, a.body)
		}
	}
	if list := r.do(http.MethodGet, modelsPath, "").body; strings.Count(list, `"id"`) != 3 || !strings.Contains(list, `"last_id":"mini"`) {
		t.Errorf("got %s", list)
	}
	r = newRig(t, canned.Handler(), func(o *Options) { o.Declaration.Models = o.Declaration.Models[1:] })
	if a := r.chat(named(""), 200, entry.Served); a.details.ServedBy != "small" {
		t.Errorf("got %+v", a.details)
	}
}
