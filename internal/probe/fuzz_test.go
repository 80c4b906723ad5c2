package probe

import (
	"bytes"
	"crypto/sha256"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/verify"
)

// FuzzAnswer stands for a host that changes an attested answer on its way.
func FuzzAnswer(f *testing.F) {
	const attested = "data: {\"choices\":[{\"delta\":{\"content\":\"Paris\"}}]}\n\ndata: [DONE]\n\n"
	// Without random salts, each process of a fuzzing run has the same receipts.
	part := func(name string, meta []byte, body string) entry.Part {
		opening := entry.Opening{Meta: meta, BodyHash: sha256.Sum256([]byte(body))}
		return opening.Part(name)
	}
	genuine := map[string]bool{}
	for _, stream := range []bool{false, true} {
		r := testkit.Must(entry.SignReceipt(testkit.Verifier.Private, entry.Hash{1}, entry.Record{Kind: entry.Inference, Outcome: entry.Served}, testkit.NewLog(1).Head(), []entry.Part{
			part(entry.PartRequest, testkit.Must(entry.RequestMeta{Method: http.MethodPost, Target: chat.Completions.Path}.Marshal()), askedFor),
			part(entry.PartResponse, entry.ResponseMeta{Status: http.StatusOK, Stream: stream}.Marshal(), attested)}))
		if genuine[r.Base64()] = true; stream {
			f.Add(http.StatusOK, "", entry.JoinStream([]byte(attested), r))
		} else {
			f.Add(http.StatusOK, r.Base64(), []byte(attested))
		}
	}
	f.Fuzz(func(t *testing.T, status int, header string, body []byte) {
		r, _, err := receiptOf(chat.Completions, []byte(askedFor), answer{Status: status, Header: http.Header{verify.ReceiptHeader: {header}}, Body: body})
		if err != nil || !genuine[r.Base64()] {
			return
		}
		if status != http.StatusOK || (string(body) != attested && !bytes.Equal(body, entry.JoinStream([]byte(attested), r))) {
			t.Errorf("the receipt passes for %q under status %d", body, status)
		}
	})
}

func FuzzModels(f *testing.F) {
	f.Add([]byte(`{"data":[{"id":"a"},{"id":"\u001b[2J"},{"id":""},null]}`))
	f.Fuzz(func(t *testing.T, list []byte) {
		for _, name := range testkit.Must(serving(func() []byte { return list }).listModels(t.Context(), chat.Completions)) {
			if _, err := new(customer).body(&conversation{api: chat.Completions, model: name}); err != nil || entry.CheckName(name) != nil {
				t.Errorf("a probe would ask for %q: %v", name, err)
			}
		}
	})
}

func FuzzScreen(f *testing.F) {
	f.Add("safeguards:\n  - {name: a, type: rules, deny: ['(?i)x'], on: [prompt], action: flag}\n")
	f.Add("safeguards:\n  - {name: b, type: moderation, url: 'https://judge.example', model: m, thresholds: {hate: 0.5}}\n")
	path := filepath.Join(f.TempDir(), "own.yaml")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.ContainsAny(strings.ReplaceAll(text, "'https://", ""), `/\`) {
			return // It could name a file outside the test's folder.
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		s, err := LoadScreen(path)
		if err != nil {
			return
		}
		if len(s.safeguards) == 0 || len(s.safeguards) > maxSafeguards {
			t.Errorf("it has %d safeguards", len(s.safeguards))
		}
		for _, own := range s.safeguards {
			if own.Safeguard == nil || len(own.config.On) == 0 {
				t.Errorf("%+v would check nothing", own.config)
			}
		}
	})
}
