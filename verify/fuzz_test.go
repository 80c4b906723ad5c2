package verify

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/policy"
)

func FuzzKeptReceipt(f *testing.F) {
	dir := testkit.Must(openFolder(f.TempDir(), testkit.Origin))
	receipt := testkit.Must(entry.SignReceipt(testkit.Verifier.Private, entry.Hash{1}, entry.Record{Kind: entry.Inference, Outcome: entry.Served}, entry.Head{}, nil))
	f.Add(dir.marshal(&keptReceipt{receipt: receipt, received: time.Unix(1e9, 5)}))
	f.Add(dir.marshal(&keptReceipt{receipt: receipt, received: time.Unix(1e9, 0), code: StaleLog, detail: "no\nlog"}))
	f.Fuzz(func(t *testing.T, data []byte) {
		read := func(data []byte) (*keptReceipt, error) {
			if err := os.WriteFile(dir.receiptFile("id"), data, privateFile); err != nil {
				t.Fatal(err)
			}
			return dir.read("id")
		}
		r, err := read(data)
		if err != nil || r.received.UTC().Year() < 0 || r.received.UTC().Year() > 9999 {
			return
		}
		if again, err := read(dir.marshal(r)); err != nil || again.receipt.Base64() != r.receipt.Base64() || again.code != r.code || !again.received.Equal(r.received) {
			t.Errorf("it reads back as %+v, %v", again, err)
		}
	})
}

// A hostAlone answers with its bytes, and has no guard behind it.
type hostAlone []byte

func (h hostAlone) RoundTrip(*http.Request) (*http.Response, error) {
	header := http.Header{"Content-Type": {typeStream}, streamHeader: {"spans"}, IDHeader: {"0123456789ab-0123456789abcdef"}}
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(bytes.NewReader(h))}, nil
}

// askHost returns the function that posts a request through a transport, and gets the host's bytes in answer.
func askHost(f *testing.F) func(ctx context.Context, path, request string, answer []byte) (check string, body []byte) {
	transport := testkit.Must(newTransport(TransportOptions{Dir: f.TempDir(), LogTimeout: time.Millisecond, Logger: slog.New(slog.DiscardHandler),
		Policy: &policy.Policy{URL: f.TempDir(), Services: []*policy.Service{{Name: "chat.example"}}}}, time.Now))
	return func(ctx context.Context, path, request string, answer []byte) (string, []byte) {
		transport.options.Base = hostAlone(answer)
		resp, err := transport.RoundTrip(testkit.Must(http.NewRequestWithContext(ctx, http.MethodPost, "http://provider.example"+path, strings.NewReader(request))))
		if err != nil {
			panic(err)
		}
		defer resp.Body.Close()
		return resp.Header.Get(CheckHeader), testkit.Must(io.ReadAll(resp.Body))
	}
}

func FuzzSpans(f *testing.F) {
	ask := askHost(f)
	f.Add([]byte(`data: {"choices":[{"index":0,"delta":{"content":"a"}}]}` + "\n\n" + entry.ReceiptLinePrefix + "UlIB\ndata: [DONE]\n\n"))
	f.Add([]byte("event: ping\ndata: {\"type\":\"ping\"}\n\nevent: message_stop\ndata: {\"type\":\"message_stop\"}\n\n"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		for _, api := range chat.APIs {
			check, body := ask(t.Context(), api.Path, `{"stream":true,"input":"","messages":[]}`, stream)
			events := api.NewSkimmer(bytes.NewReader(body))
			var err error
			for err == nil {
				err = events.Next()
			}
			if check != "at-end" || events.Done() || !bytes.Contains(body, []byte("Refused by the Rollcall client")) {
				t.Errorf("%s: a stream that no guard attested is marked %q, and ends with %v: %q", api.Name, check, err, body)
			}
		}
	})
}

func FuzzToolAnswer(f *testing.F) {
	ask := askHost(f)
	f.Add([]byte(`{"jsonrpc":"2.0","id":7,"result":{"_meta":{"rollcall/receipt":"UlIB"},"content":[]}}`))
	f.Add([]byte(`{"jsonrpc":"2.0","id":7,"error":{"code":503,"message":"full"}}`))
	f.Fuzz(func(t *testing.T, answer []byte) {
		check, body := ask(t.Context(), tasksPath+"/task/mcp", `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"read"}}`, answer)
		if (check != "refused" && check != "unverified") || mayBeMessage(body) {
			t.Errorf("a result that no guard attested is marked %q: %q", check, body)
		}
	})
}
