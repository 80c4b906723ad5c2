package alert

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/weburl"
)

const (
	secretPrefix = "whsec_"
	// Standard Webhooks sets these bounds.
	shortestSecret, longestSecret = 24, 64

	requestTimeout    = 20 * time.Second
	longestRetryAfter = time.Hour
)

// A Webhook takes alerts, signed as Standard Webhooks 1.0.0 says.
type Webhook struct {
	// url may hold a token, so no message shows it.
	url    string
	signer *standardwebhooks.Webhook
	client *http.Client
	after  func(time.Duration) <-chan time.Time
}

// NewWebhook returns the webhook at an address, with the secret that a file holds.
func NewWebhook(address, secretFile string) (*Webhook, error) {
	if err := weburl.Check(address); err != nil {
		return nil, fmt.Errorf("the webhook cannot be used: %w", err)
	}
	text, err := userfile.ReadText(secretFile, 1024)
	if err != nil {
		return nil, err
	}
	encoded, prefixed := strings.CutPrefix(strings.TrimSpace(string(text)), secretPrefix)
	secret, err := userfile.Base64(encoded)
	if !prefixed || err != nil || len(secret) < shortestSecret || len(secret) > longestSecret {
		return nil, fmt.Errorf("%s must hold only a webhook secret: %q and then %d to %d random bytes in base64",
			secretFile, secretPrefix, shortestSecret, longestSecret)
	}
	signer, err := standardwebhooks.NewWebhookRaw(secret)
	return &Webhook{url: address, signer: signer, after: time.After, client: &http.Client{
		Timeout:       requestTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, err
}

// CreateSecret writes a new secret to a file that does not exist yet.
func CreateSecret(file string) error {
	secret := make([]byte, 32)
	rand.Read(secret)
	return durable.CreateFile(file, []byte(secretPrefix+base64.StdEncoding.EncodeToString(secret)+"\n"), 0o600)
}

// A deliveryError says that the receiver did not take an alert.
type deliveryError struct {
	cause string
	// busy means that it would take no other now either, and gone that it never will.
	busy, gone bool
	retryAfter time.Duration
}

func (e *deliveryError) Error() string { return e.cause }

func (w *Webhook) send(ctx context.Context, id string, now time.Time, body []byte) error {
	signature, err := w.signer.Sign(id, now, body)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return errors.Unwrap(err)
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set(standardwebhooks.HeaderWebhookID, id)
	req.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	req.Header.Set(standardwebhooks.HeaderWebhookSignature, signature)
	resp, err := w.client.Do(req)
	if err != nil {
		return &deliveryError{cause: fmt.Sprintf("the webhook cannot be reached: %v", errors.Unwrap(err)), busy: true}
	}
	resp.Body.Close()
	failed := &deliveryError{cause: fmt.Sprintf("the webhook answered with status %d", resp.StatusCode), gone: resp.StatusCode == http.StatusGone}
	switch status := resp.StatusCode; {
	case status/100 == 2:
		return nil
	case status/100 == 3:
		failed.cause, failed.busy = failed.cause+"; redirects are not followed, so give its new address", true
	case status == http.StatusTooManyRequests, status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout:
		failed.busy, failed.retryAfter = true, retryAfter(resp.Header.Get("Retry-After"), now)
	}
	return failed
}

func retryAfter(header string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return min(time.Duration(seconds)*time.Second, longestRetryAfter)
	}
	if at, err := http.ParseTime(header); err == nil {
		return min(max(at.Sub(now), 0), longestRetryAfter)
	}
	return 0
}
