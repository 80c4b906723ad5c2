// Package web asks a hardware vendor's service for a file, patiently and within limits.
package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/internal/collateral/unwrap"
	"github.com/rollcall-log/rollcall/internal/sleep"
	"github.com/rollcall-log/rollcall/internal/weburl"
)

const (
	requestTimeout = 30 * time.Second
	maxAttempts    = 4
	maxWait        = time.Minute
	maxRedirects   = 3
)

// ErrUnknown means that the service has no such file.
var ErrUnknown = errors.New("the service does not have it")

// Base checks the address of a vendor's service, and returns it without a final slash. The example is for the error.
func Base(address, vendor, example string) (string, error) {
	u, err := weburl.ParseBare(address)
	if err != nil {
		return "", fmt.Errorf("the address of %s's service must be an http or https URL, such as %s: %w", vendor, example, err)
	}
	return strings.TrimRight(u.String(), "/"), nil
}

// confine returns a client that follows redirects only within the host and scheme first asked.
func confine(client *http.Client) *http.Client {
	confined := *cmp.Or(client, http.DefaultClient)
	confined.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		if next.URL.Scheme != via[0].URL.Scheme || next.URL.Host != via[0].URL.Host {
			return errors.New("refused a redirect to another host; give that host's address if you mean to use it")
		}
		if len(via) > maxRedirects {
			return fmt.Errorf("stopped after %d redirects", maxRedirects)
		}
		return nil
	}
	return &confined
}

// Get tries again while the service says that it is busy. If that names no time, Get waits for pause.
func Get(ctx context.Context, client *http.Client, address string, pause func(attempt int) time.Duration) ([]byte, http.Header, error) {
	for attempt := 1; ; attempt++ {
		status, header, body, err := getOnce(ctx, confine(client), address)
		if err != nil {
			return nil, nil, err
		}
		switch status {
		case http.StatusOK:
			return body, header, nil
		case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		case http.StatusNotFound, http.StatusBadRequest:
			return nil, nil, fmt.Errorf("%w (status %d)", ErrUnknown, status)
		default:
			return nil, nil, fmt.Errorf("the service answered with status %d", status)
		}
		answered := fmt.Sprintf("the service is busy (status %d)", status)
		wait := retryAfter(header.Get("Retry-After"), pause(attempt))
		if wait > maxWait || attempt == maxAttempts {
			return nil, nil, fmt.Errorf("%s; try again in %s", answered, max(wait, time.Second).Round(time.Second))
		}
		if !sleep.For(ctx, wait) {
			return nil, nil, fmt.Errorf("%s, and the wait was cut short: %w", answered, ctx.Err())
		}
	}
}

func getOnce(ctx context.Context, client *http.Client, address string) (status int, header http.Header, body []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return 0, nil, nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, nil, nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return response.StatusCode, response.Header, nil, nil
	}
	body, err = io.ReadAll(io.LimitReader(response.Body, unwrap.MaxFileSize+1))
	if err != nil {
		return 0, nil, nil, fmt.Errorf("reading the answer: %w", err)
	}
	if len(body) > unwrap.MaxFileSize {
		return 0, nil, nil, fmt.Errorf("the answer is over the limit of %d bytes", unwrap.MaxFileSize)
	}
	return response.StatusCode, response.Header, body, nil
}

func retryAfter(header string, otherwise time.Duration) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return time.Until(date)
	}
	return otherwise
}
