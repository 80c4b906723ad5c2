package demo

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/verify"
)

// A hostileGateway owns the network between an unmodified guard and its users.
type hostileGateway struct {
	next           http.RoundTripper
	strip, rewrite bool
}

// Base64 has no quotation mark, so the change leaves a stream's receipt whole.
const truth, lie = `"safe`, `"sane`

func (g *hostileGateway) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := g.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if g.rewrite {
		body = bytes.ReplaceAll(body, []byte(truth), []byte(lie))
	}
	if g.strip {
		resp.Header.Del(verify.ReceiptHeader)
		if stripped, _, err := entry.SplitStream(body); err == nil {
			body = stripped
		}
	}
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return resp, err
}

func stripReceipt(s *stage) error {
	g, err := s.open(deployment(64, honestDrain), local.Host{})
	if err != nil {
		return err
	}
	gateway := &hostileGateway{next: s.client.Transport}
	checker, err := verify.NewTransport(verify.TransportOptions{Policy: s.Policy, Dir: s.Path("proofs"), Base: gateway,
		WaitForLog: true, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer checker.Close()
	for _, act := range []struct {
		strip, rewrite bool
		refusal, story string
	}{
		{false, false, "", "A user's client checks each receipt against the bytes, releases the reply, and keeps its proof."},
		{true, false, "receipt_missing", "The host strips the receipt from a reply and from a stream. The client refuses both: receipt_missing."},
		{false, true, "receipt_false", "The host leaves the receipt and changes one letter. The client refuses both: receipt_false."},
	} {
		gateway.strip, gateway.rewrite = act.strip, act.rewrite
		for range 2 { // plain and streamed
			if refusal, err := s.askThrough(checker, g); err != nil {
				return err
			} else if refusal != act.refusal {
				return fmt.Errorf("the client should give the refusal %q, and gave %q", act.refusal, refusal)
			}
		}
		s.say("%s", act.story)
	}
	s.say("The guard logged every request, so the audit sees nothing wrong. Only a client can see this cheat.")
	return s.settle(nil)
}

// askThrough returns the code with which the client refuses the response, or "" if it releases it.
func (s *stage) askThrough(checker *verify.Transport, g *local.Guard) (refusal string, err error) {
	x, status, header, err := s.post(&http.Client{Transport: checker}, g, user("Say: safe"))
	if err != nil {
		return "", err
	}
	s.answered()
	if header.Get(verify.CheckHeader) == "logged" && status == http.StatusOK {
		return "", nil
	}
	var refused struct {
		Error struct {
			Code string `json:"code"`
		} `json:"error"`
	}
	if json.Unmarshal(x.Response, &refused) != nil || header.Get(verify.CheckHeader) != "refused" {
		return "", errors.New("the client neither checked nor refused a response")
	}
	return refused.Error.Code, nil
}
