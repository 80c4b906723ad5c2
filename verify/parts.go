package verify

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

// openParts checks the embedded content and the bodies against a verified receipt. It returns the body of each
// part that they establish.
func openParts(proof *entry.Proof, key entry.PublicKey, bodies Bodies) (map[string][]byte, error) {
	r := proof.Receipt
	known := map[string][]byte{}
	if r.Opening(entry.PartDetails) != nil {
		known[entry.PartDetails] = nil
	}
	for _, name := range slices.Sorted(maps.Keys(proof.Content)) {
		if o := r.Opening(name); o == nil || !o.Matches(proof.Content[name]) {
			return nil, failed(Content, "the embedded %.40q is not what the guard attested", name)
		}
		known[name] = proof.Content[name]
	}
	if bodies.Request != nil {
		if err := openRequest(r, bodies.Request, known); err != nil {
			return nil, &Error{Request, err}
		}
	}
	if bodies.Response != nil {
		if err := openResponse(r, key, bodies.Response, known); err != nil {
			return nil, &Error{Response, err}
		}
	}
	if bodies.Messages != nil {
		if err := openMessages(r, bodies.Messages, known); err != nil {
			return nil, &Error{Messages, err}
		}
	}
	if bodies.Reply != nil {
		if err := openReply(r, bodies.Reply, known); err != nil {
			return nil, &Error{Reply, err}
		}
	}
	return known, nil
}

// contentOf is openParts under the key that the proof itself names.
func contentOf(origin string, proof *entry.Proof, bodies Bodies) (map[string][]byte, error) {
	enrolment, err := entry.Parse(origin, proof.Enrolment.Leaf)
	if err != nil {
		return nil, &Error{Enrolment, err}
	}
	return openParts(proof, enrolment.Signers[0], bodies)
}

var errWithheld = errors.New("the proof's owner removed its opening, so it cannot be checked against this proof")

func notOpen(r *entry.Receipt, name string) error {
	if slices.ContainsFunc(r.Parts, func(p entry.Part) bool { return p.Name == name }) {
		return errWithheld
	}
	return fmt.Errorf("this record, of the kind %v, has no %s", r.Record.Kind, name)
}

func openRequest(r *entry.Receipt, body []byte, known map[string][]byte) error {
	o := r.Opening(entry.PartRequest)
	if o == nil {
		return notOpen(r, entry.PartRequest)
	}
	if !o.Matches(body) {
		return mismatch("received", body, o.Matches)
	}
	known[entry.PartRequest] = body
	return derive(r, entry.PartPrompt, known, func(api *chat.API) ([]byte, error) { return api.Prompt(body) })
}

func openResponse(r *entry.Receipt, key entry.PublicKey, received []byte, known map[string][]byte) error {
	o := r.Opening(entry.PartResponse)
	if o == nil {
		return notOpen(r, entry.PartResponse)
	}
	meta, err := entry.ParseResponseMeta(o.Meta)
	if err != nil {
		return err
	}
	body := received
	if meta.Stream {
		if body, err = withoutReceiptLine(received, r, key); err != nil {
			if cause := userfile.Resaved(received); cause != "" {
				return fmt.Errorf("%s, which a guard's stream never does; save the bytes exactly as received", cause)
			}
			return err
		}
	}
	if !o.Matches(body) {
		return mismatch("released", body, o.Matches)
	}
	known[entry.PartResponse] = body
	return derive(r, entry.PartReply, known, func(api *chat.API) ([]byte, error) { return api.Reply(body, meta.Stream) })
}

// withoutReceiptLine checks the one line of a stream that the response's digest leaves out.
func withoutReceiptLine(stream []byte, r *entry.Receipt, key entry.PublicKey) ([]byte, error) {
	body, inStream, err := entry.SplitStream(stream)
	if err != nil {
		return nil, err
	}
	if inStream.Verify(key) != nil || slices.ContainsFunc(inStream.Parts, isSealed) {
		return nil, errors.New("the stream's receipt line was changed, or is another instance's")
	}
	if inStream.Record != r.Record || inStream.Head != r.Head {
		return nil, errors.New("the stream carries the receipt of another request")
	}
	return body, nil
}

func isSealed(p entry.Part) bool { return p.Opening == nil }

// derive checks a content part against the bytes that it was made from. A layout of a later release is left
// unchecked, which takes nothing from the check of the bytes.
func derive(r *entry.Receipt, name string, known map[string][]byte, content func(*chat.API) ([]byte, error)) error {
	api, _ := apiOf(r, name)
	if api == nil {
		return nil
	}
	body, err := content(api)
	if err != nil || !r.Opening(name).Matches(body) {
		return fmt.Errorf("its bytes match, but the guard attested another %s than they hold", name)
	}
	known[name] = body
	return nil
}

// mismatch names the cause when it is only the way in which the bytes were saved. They fail all the same.
func mismatch(verb string, body []byte, matches func([]byte) bool) error {
	message := fmt.Sprintf("these %d bytes are not the ones that the guard %s", len(body), verb)
	text, err := userfile.Text(body)
	if err != nil {
		return errors.New(message)
	}
	trimmed := bytes.TrimRight(text, "\n")
	endsIn := func(end string) bool { return matches(append(slices.Clip(trimmed), end...)) }
	if !matches(text) && !slices.ContainsFunc([]string{"", "\n", "\n\n"}, endsIn) {
		return errors.New(message)
	}
	cause := userfile.Resaved(body)
	if cause == "" {
		cause = "a final newline was added or removed"
	}
	return fmt.Errorf("%s: %s; save the bytes exactly (with curl, use --data-binary @FILE and -o FILE)", message, cause)
}

var taskParts = []string{entry.PartManifest, entry.PartArguments, entry.PartResult}

// Disclose returns a copy of the proof that embeds the named parts and cannot open any other. The bodies supply
// their content, unless the proof embeds it already.
//
// An embedded stream lacks its receipt line, which holds every opening.
func Disclose(origin string, proof *entry.Proof, parts []string, bodies Bodies) (*entry.Proof, error) {
	if proof.Receipt == nil || proof.Enrolment == nil {
		return nil, errors.New("only the proof of a receipt has parts to disclose")
	}
	known, err := contentOf(origin, proof, bodies)
	if err != nil {
		return nil, err
	}
	out, receipt := *proof, *proof.Receipt
	out.Receipt, out.Content, receipt.Parts = &receipt, map[string][]byte{}, slices.Clone(receipt.Parts)
	var available []string
	for i, part := range receipt.Parts {
		if part.Opening != nil {
			available = append(available, part.Name)
		}
		if !slices.Contains(parts, part.Name) {
			receipt.Parts[i].Opening = nil
		}
	}
	for _, name := range parts {
		body, ok := known[name]
		switch {
		case !slices.Contains(available, name):
			return nil, fmt.Errorf("the receipt has no part %.40q to disclose; it has %q", name, available)
		case !ok && (slices.Contains(taskParts, name) || (name == entry.PartPrompt && receipt.Record.Kind == entry.Manifest)):
			return nil, fmt.Errorf("disclosing the %s needs a task file that holds it", name)
		case !ok && name == entry.PartPrompt:
			return nil, errors.New("disclosing the prompt needs the request's body, or its messages")
		case !ok && name == entry.PartReply:
			return nil, errors.New("disclosing the reply needs the response's body, or the reply's text")
		case !ok && name == entry.PartRequest:
			return nil, fmt.Errorf("disclosing the %s needs the request's body", name)
		case !ok:
			return nil, fmt.Errorf("disclosing the %s needs the response's body", name)
		case name != entry.PartDetails:
			out.Content[name] = body
		}
	}
	return &out, nil
}
