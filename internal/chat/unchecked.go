package chat

import (
	"slices"
	"strings"
)

// The kinds of content that no safeguard can read.
const (
	Audio = "audio"
	Files = "files"
	// History is what the server keeps or encrypts, and puts before the model in place of the client.
	History = "history"
	// HostedTools run on the server, so their results reach the model without passing the guard.
	HostedTools = "hosted-tools"
	Images      = "images" // and video
)

// Kinds lists them in ascending order.
var Kinds = []string{Audio, Files, History, HostedTools, Images}

// Describe names a kind in plain words. One that it does not know stays as it is.
func Describe(kind string) string {
	switch kind {
	case History:
		return "history that the server keeps or encrypts"
	case HostedTools:
		return "tools that run on the server"
	case Images:
		return "images or video"
	}
	return kind
}

var (
	textPartTypes = []string{"text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal", "thinking"}
	mediaWords    = []struct{ word, kind string }{
		{"image", Images}, {"video", Images}, {"screenshot", Images}, {"audio", Audio}, {"file", Files}, {"embeds", Files},
	}
)

func mediaKind(name string) string {
	name = strings.ReplaceAll(strings.Map(foldCase, name), "profile", "")
	for _, m := range mediaWords {
		if strings.Contains(name, m.word) {
			return m.kind
		}
	}
	return ""
}

// found notes content that cannot be checked. What is text in it still is.
func (in *inspection) found(kind string, v any) {
	if !slices.Contains(in.unchecked, kind) {
		in.unchecked = append(in.unchecked, kind)
	}
	hide(v)
}

// foundIn notes the kind if o has one of the keys, with a value that is not empty.
func (in *inspection) foundIn(kind string, o object, keys ...string) {
	for _, key := range keys {
		if list, isList := o[key].([]any); o[key] != nil && o[key] != "" && (!isList || len(list) > 0) {
			in.found(kind, nil)
			o[key] = hide(o[key])
		}
	}
}

// inspectParts reads a member that is a string or a list of parts.
func (in *inspection) inspectParts(o object, key string) {
	if _, plain := o[key].(string); plain {
		return
	}
	for _, part := range in.parts(o, key) {
		in.inspectPart(part)
	}
	in.texts.addJoined(in.pieces(o, key))
}

func (in *inspection) inspectPart(part object) {
	partType := in.string(part, "type")
	if kind := mediaKind(partType); kind != "" {
		in.found(kind, part)
	} else if !slices.Contains(textPartTypes, partType) {
		in.fail("a part of the content has no type, or one that is neither text nor a known kind of media")
	}
	in.inspectKeys(part)
}

// inspectKeys is for servers that go by a part's keys, whatever its type says.
func (in *inspection) inspectKeys(part object) {
	for key := range part {
		if kind := mediaKind(key); kind != "" {
			in.foundIn(kind, part, key)
		}
	}
}

// opaque is a string that is not text. A rule could match a megabyte of base64 only by chance.
type opaque string

// minOpaque keeps names, and phrases written without spaces, among the texts.
const minOpaque = 256

// hide makes the encoded payloads in v opaque, in place, and returns v.
func hide(v any) any {
	switch v := v.(type) {
	case string:
		if isEncoded(v) {
			return opaque(v)
		}
	case []any:
		for i := range v {
			v[i] = hide(v[i])
		}
	case object:
		for key := range v {
			if !slices.Contains([]string{"type", "role", "id", "call_id", "name", "text", "refusal", "transcript", "content", "arguments", "input", "output"}, key) {
				v[key] = hide(v[key])
			} else if _, isText := v[key].(string); !isText {
				hide(v[key])
			}
		}
	}
	return v
}

func isEncoded(text string) bool {
	if header, payload, ok := strings.Cut(text, ";base64,"); ok && strings.HasPrefix(header, "data:") && !strings.Contains(header, " ") {
		text = payload
	}
	return len(text) >= minOpaque && !strings.ContainsFunc(text, func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && !strings.ContainsRune("+/-_=", c)
	})
}
