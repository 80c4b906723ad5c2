package verify

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

// apiOf returns the API in whose layout the receipt holds its prompt or reply, or why there is none.
func apiOf(r *entry.Receipt, name string) (*chat.API, error) {
	o := r.Opening(name)
	switch {
	case r.Record.Kind != entry.Inference:
		return nil, fmt.Errorf("the record is of the kind %v, and only an inference has messages and a reply", r.Record.Kind)
	case o == nil && slices.ContainsFunc(r.Parts, func(p entry.Part) bool { return p.Name == name }):
		return nil, errWithheld
	case o == nil:
		return nil, fmt.Errorf("the guard attested no %s: the request ended as %v", name, r.Record.Outcome)
	}
	api := chat.ForLayout(string(o.Meta))
	if api == nil {
		return nil, fmt.Errorf("%w: the layout %.40q", entry.ErrUnsupported, o.Meta)
	}
	return api, nil
}

func openMessages(r *entry.Receipt, kept []byte, known map[string][]byte) error {
	api, err := apiOf(r, entry.PartPrompt)
	if err != nil {
		return err
	}
	text, err := userfile.Text(kept)
	if err != nil {
		return err
	}
	prompt, err := api.KeptPrompt(text)
	if err != nil {
		return fmt.Errorf("they cannot be read as the JSON of %s: %w", api.Name, err)
	}
	if !r.Opening(entry.PartPrompt).Matches(prompt) {
		return errors.New("they are not the ones that the guard received; give all that were sent, with any system prompt or instructions, and without the reply")
	}
	known[entry.PartPrompt] = prompt
	return nil
}

func openReply(r *entry.Receipt, kept []byte, known map[string][]byte) error {
	api, err := apiOf(r, entry.PartReply)
	if err != nil {
		return err
	}
	readings := [][]byte{chat.TextReply(string(kept))}
	// Saving a text may change its encoding and line ends, and printing it adds a newline.
	text, notText := userfile.Text(kept)
	if notText == nil {
		parsed, _ := api.Reply(text, false) // What is no response may still be a reply's text.
		readings = append(readings, parsed)
		for _, saved := range [][]byte{text, bytes.TrimSuffix(text, []byte("\n")), bytes.TrimSuffix(kept, []byte("\n"))} {
			readings = append(readings, chat.TextReply(string(saved)))
		}
	}
	matches := func(reply []byte) bool { return reply != nil && r.Opening(entry.PartReply).Matches(reply) }
	switch i := slices.IndexFunc(readings, matches); {
	case i >= 0:
		known[entry.PartReply] = readings[i]
		return nil
	case notText != nil:
		return notText
	case matches(chat.TextReply(string(bytes.TrimSpace(text)))):
		return errors.New("spaces or blank lines were added around the text that the guard released; remove them")
	case len(text) == 0:
		return errors.New("it is empty, and the guard released more")
	}
	return errors.New("it is not the one that the guard released; give its whole text or, if it has tool calls, a refusal or several choices, the parsed response as JSON")
}
