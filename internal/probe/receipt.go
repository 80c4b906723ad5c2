package probe

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/verify"
)

var errNoReceipt = errors.New("it has no receipt")

// receiptOf returns the answer's receipt, if that is for this very exchange. Only the log can say who signed it.
// The content is that of the request's and the response's parts.
func receiptOf(api *chat.API, request []byte, a answer) (r *entry.Receipt, content map[string][]byte, err error) {
	released, inStream := a.Body, false
	if encoded := a.Header.Get(verify.ReceiptHeader); encoded != "" {
		r, err = verify.ReadReceipt([]byte(verify.ReceiptHeader + ": " + encoded))
	} else if inStream = bytes.Contains(a.Body, []byte(entry.ReceiptLinePrefix)); inStream {
		released, r, err = entry.SplitStream(a.Body)
	} else {
		err = errNoReceipt
	}
	if err != nil {
		return nil, nil, err
	}
	asked, answered := r.Opening(entry.PartRequest), r.Opening(entry.PartResponse)
	if r.Record.Kind != entry.Inference || asked == nil || answered == nil || slices.ContainsFunc(r.Parts, isSealed) {
		return nil, nil, errors.New("its receipt is of another kind, or an opening was removed on the way")
	}
	// A gateway may add a nonce or a query of its own, and neither reaches the model.
	requestMeta, err := entry.ParseRequestMeta(asked.Meta)
	if path, _, _ := strings.Cut(requestMeta.Target, "?"); err != nil || requestMeta.Method != http.MethodPost || path != api.Path || !asked.Matches(request) {
		return nil, nil, errors.New("its receipt is for another request: the reply is a replay, or the request was changed on the way")
	}
	switch meta, err := entry.ParseResponseMeta(answered.Meta); {
	case err != nil || meta.Stream != inStream || !answered.Matches(released):
		return nil, nil, errors.New("its receipt is for other bytes than arrived")
	case int(meta.Status) != a.Status:
		return nil, nil, fmt.Errorf("its receipt is for status %d, and %d arrived", meta.Status, a.Status)
	}
	return r, map[string][]byte{entry.PartRequest: request, entry.PartResponse: released}, nil
}

func isSealed(p entry.Part) bool { return p.Opening == nil }

// wasReleased reports whether the guard let a whole reply out.
func wasReleased(r *entry.Receipt) bool {
	return r.Record.Outcome == entry.Served || r.Record.Outcome == entry.Flagged
}
