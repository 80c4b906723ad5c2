package log

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/transparency-dev/tessera/api/layout"

	"github.com/rollcall-log/rollcall/internal/redact"
	"github.com/rollcall-log/rollcall/internal/weburl"
	"github.com/rollcall-log/rollcall/policy"
)

const (
	// answerTimeout bounds the wait for a response's headers, and fileTimeout the whole of a 16 MiB bundle.
	answerTimeout = 15 * time.Second
	fileTimeout   = 2 * time.Minute
)

// ErrUnreachable means that the log gave no usable answer: a network failure, a time-out or an error status.
// It says nothing of the log's content.
var ErrUnreachable = errors.New("the log is unreachable")

var (
	errTooLarge = errors.New("over the limit")
	// A bucket that strangers may not list says this of a file that it lacks.
	errForbidden = errors.New("status 403")
)

// A Source holds a log's files. Nothing from it is trusted. It must be safe for concurrent use.
type Source interface {
	// ReadFile returns the file at a slash-separated path under the log's prefix, and fails rather than read
	// more than limit bytes. The error for a missing file wraps [fs.ErrNotExist].
	ReadFile(ctx context.Context, path string, limit int) ([]byte, error)
}

// NewSource returns the log at an http or https URL, or in a folder. Given several URLs with commas between them, it
// fails over between them.
func NewSource(location string) (Source, error) {
	if location == "" {
		return nil, errors.New("no log is named; give its URL or its folder")
	}
	if !strings.Contains(location, "://") {
		return newFolder(location)
	}
	if len(FrontEnds(location)) > 1 {
		return newFrontEnds(location)
	}
	site, err := newWebsite(location)
	if err != nil {
		return nil, err
	}
	return site, nil
}

func newWebsite(location string) (website, error) {
	if _, err := url.Parse(location); err != nil {
		return website{}, fmt.Errorf("the log's URL is not valid: %w", errors.Unwrap(err))
	}
	prefix, err := weburl.Parse(location)
	if err != nil {
		return website{}, fmt.Errorf("the log %q must be an http or https URL, or the path of a folder: %w", redact.URL(location), err)
	}
	return website{prefix}, nil
}

// ReadCheckpoint returns the log's newest checkpoint, unverified.
func ReadCheckpoint(ctx context.Context, src Source) ([]byte, error) {
	signed, err := src.ReadFile(ctx, layout.CheckpointPath, policy.MaxCheckpointSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no checkpoint, so this is not a log, or it has not started yet: %w", err)
	}
	return signed, err
}

type folder string

func newFolder(path string) (Source, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("the log must be a folder, or a URL that starts with http:// or https://: %w", err)
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("the log %q is a file; name the folder that holds its checkpoint and tiles", path)
	}
	return folder(path), nil
}

func (dir folder) ReadFile(ctx context.Context, path string, limit int) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	local, err := filepath.Localize(path)
	if err != nil {
		return nil, fmt.Errorf("read %q: %w", path, err)
	}
	name := filepath.Join(string(dir), local)
	// A folder from a stranger may hold a named pipe, and opening one would block for ever.
	info, err := os.Stat(name)
	if errors.Is(err, syscall.ENOTDIR) || (err == nil && !info.Mode().IsRegular()) {
		return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
	}
	if err != nil {
		return nil, err
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return readAtMost(f, path, info.Size(), limit)
}

type website struct{ prefix *url.URL }

// httpClient asks for gzip, and undoes it before readAtMost counts.
var httpClient = &http.Client{
	Timeout: fileTimeout,
	Transport: &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		ForceAttemptHTTP2:     true,
		MaxIdleConnsPerHost:   16,
		IdleConnTimeout:       time.Minute,
		TLSHandshakeTimeout:   answerTimeout,
		ResponseHeaderTimeout: answerTimeout,
		DialContext:           (&net.Dialer{Timeout: answerTimeout}).DialContext,
	},
}

func (w website) ReadFile(ctx context.Context, path string, limit int) ([]byte, error) {
	if !fs.ValidPath(path) {
		return nil, fmt.Errorf("read %q: %w", path, fs.ErrInvalid)
	}
	target := w.prefix.JoinPath(path)
	shown := redact.URL(target.String())
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	resp, err := httpClient.Do(req)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, redact.Error(err))
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK:
	case http.StatusNotFound, http.StatusGone:
		return nil, &fs.PathError{Op: "get", Path: shown, Err: fs.ErrNotExist}
	case http.StatusForbidden:
		return nil, fmt.Errorf("%w: %s answered with %w", ErrUnreachable, shown, errForbidden)
	default:
		if resp.StatusCode == http.StatusBadRequest && target.Scheme == "http" {
			return nil, fmt.Errorf("%w: %s answered with status 400; if it has TLS, write https://", ErrUnreachable, shown)
		}
		return nil, fmt.Errorf("%w: %s answered with status %d", ErrUnreachable, shown, resp.StatusCode)
	}
	data, err := readAtMost(resp.Body, path, resp.ContentLength, limit)
	if err != nil && !errors.Is(err, errTooLarge) {
		return nil, fmt.Errorf("%w: get %s: %w", ErrUnreachable, shown, err)
	}
	return data, err
}

func readAtMost(r io.Reader, path string, expected int64, limit int) ([]byte, error) {
	var data bytes.Buffer
	data.Grow(int(max(0, min(expected, int64(limit)))) + bytes.MinRead)
	if _, err := data.ReadFrom(io.LimitReader(r, int64(limit)+1)); err != nil {
		return nil, err
	}
	if data.Len() > limit {
		return nil, fmt.Errorf("%s is %w of %d bytes", path, errTooLarge, limit)
	}
	return data.Bytes(), nil
}
