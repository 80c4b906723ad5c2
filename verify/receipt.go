package verify

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

// ReceiptHeader carries the receipt of a response that is not a stream.
const ReceiptHeader = "Rollcall-Receipt"

// ReadReceipt finds the receipt in what a user kept: its base64, a saved stream, saved response headers, a tool's
// result, or a proof. It verifies nothing.
func ReadReceipt(saved []byte) (*entry.Receipt, error) {
	if len(saved) > MaxBodySize {
		return nil, fmt.Errorf("it is over the limit of %d bytes", MaxBodySize)
	}
	text, err := userfile.Text(saved)
	if err != nil {
		return nil, fmt.Errorf("a receipt is saved as base64 text: %w", err)
	}
	if proof, err := entry.ParseProof(text); err == nil && proof.Receipt != nil {
		return proof.Receipt, nil
	}
	if bytes.Contains(text, []byte(`"rollcall-task/`)) && bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return nil, errors.New(`it is a task file, with a receipt for each node; pick one with --node, or prove them all with "rollcall graph"`)
	}
	encoded, labelled := receiptOfResult(text)
	for line := range bytes.Lines(text) {
		value, ok := receiptOnLine(string(line))
		if ok && labelled && value != encoded {
			return nil, errors.New("it holds several receipts; save each response to a file of its own")
		}
		if ok {
			encoded, labelled = value, true
		}
	}
	if !labelled {
		encoded = strings.Trim(string(text), "\"' \t\n")
	}
	// Twice the length leaves room for any wrapping.
	if len(encoded) <= 2*base64.StdEncoding.EncodedLen(entry.MaxReceiptSize) {
		if data, err := userfile.Base64(encoded); err == nil && len(data) > 0 {
			return entry.ParseReceipt(data)
		}
	}
	if labelled {
		return nil, errors.New("its receipt is not valid base64, or is too long")
	}
	if bytes.Contains(text, []byte("text/event-stream")) {
		return nil, errors.New("it holds no receipt: these are the headers of a stream, whose receipt is in its last event; give the saved body")
	}
	return nil, errors.New("it holds no receipt; give the value of the " + ReceiptHeader +
		" header, the saved headers (curl -D FILE), or a whole saved stream")
}

// receiptOfResult reads a tool's result, with or without the JSON-RPC message around it.
func receiptOfResult(text []byte) (encoded string, ok bool) {
	type result struct {
		Meta map[string]any `json:"_meta"`
	}
	var message struct {
		result
		Result result `json:"result"`
	}
	if json.Unmarshal(text, &message) != nil {
		return "", false
	}
	if message.Meta == nil {
		message.result = message.Result
	}
	encoded, ok = message.Meta[entry.ReceiptKey].(string)
	return encoded, ok
}

func receiptOnLine(line string) (value string, ok bool) {
	line = strings.TrimLeft(line, "< \t") // as curl -v and wget -S print headers
	for _, label := range []string{entry.ReceiptLinePrefix, ReceiptHeader + ":"} {
		if len(line) >= len(label) && strings.EqualFold(line[:len(label)], label) {
			return strings.TrimSpace(line[len(label):]), true
		}
	}
	return "", false
}
