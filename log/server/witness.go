package server

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	fnote "github.com/transparency-dev/formats/note"
	"golang.org/x/mod/sumdb/note"

	"github.com/rollcall-log/rollcall/internal/redact"
	"github.com/rollcall-log/rollcall/internal/weburl"
	"github.com/rollcall-log/rollcall/policy"
)

const (
	witnessTimeout = 5 * time.Second
	maxReplySize   = 128 << 10
	maxReplyLines  = 64
	// maxConflicts allows for a wrong first guess of the witness's size, and for a lost request landing late.
	maxConflicts = 3
)

// An objection is a witness's word that it has cosigned a checkpoint which ours does not extend.
type objection string

func (o objection) Error() string { return string(o) }

// A witnessClient speaks C2SP tlog-witness to one witness, one request at a time.
type witnessClient struct {
	policy.Witness
	endpoint string
	http     *http.Client
	// size is the best guess of the last size that the witness cosigned.
	size uint64
}

// newWitnesses returns a client for each witness that has a URL.
func newWitnesses(p *policy.Log) ([]*witnessClient, error) {
	client := &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: 90 * time.Second},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	var clients []*witnessClient
	var with, without []string
	for _, w := range p.Witnesses() {
		if w.URL == "" {
			without = append(without, w.Name)
			continue
		}
		prefix, err := weburl.Parse(w.URL)
		if err != nil {
			return nil, fmt.Errorf("the URL of witness %q in the log policy must be like https://host/prefix: %w", w.Name, err)
		}
		with = append(with, w.Name)
		clients = append(clients, &witnessClient{Witness: w, endpoint: prefix.JoinPath("add-checkpoint").String(), http: client})
	}
	if !p.Satisfied(with) {
		return nil, fmt.Errorf("the quorum cannot be met, since the witnesses %q have no URL; add it at the end of their lines in the log policy", without)
	}
	return clients, nil
}

// cosign returns the witness's signature line for a checkpoint, verified.
func (w *witnessClient) cosign(ctx context.Context, c candidate) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, witnessTimeout)
	defer cancel()
	for range maxConflicts {
		status, reply, err := w.post(ctx, c)
		if err != nil {
			return "", err
		}
		theirs, hasSize := parseSize(reply)
		switch {
		case status == http.StatusOK:
			w.size = c.size()
			return w.verifiedLine(c, reply)
		case status == http.StatusConflict && hasSize && theirs > c.size():
			return "", objection(fmt.Sprintf("it has cosigned size %d, and the log has only %d entries", theirs, c.size()))
		case status == http.StatusConflict && hasSize:
			w.size = theirs
		// The first version of the protocol answers another root of the same size with a bare 409.
		case status == http.StatusUnprocessableEntity, status == http.StatusConflict && w.size == c.size():
			return "", objection(fmt.Sprintf("it has cosigned another history of size %d", w.size))
		case status == http.StatusNotFound, status == http.StatusForbidden:
			return "", fmt.Errorf("status %d: check its URL, and that it knows this log's key: %.200q", status, reply)
		default:
			return "", fmt.Errorf("status %d: %.200q", status, reply)
		}
	}
	return "", errors.New("it names another size each time that it is asked")
}

func (w *witnessClient) post(ctx context.Context, c candidate) (status int, reply string, err error) {
	proof, err := c.tree.ConsistencyProof(ctx, w.size)
	if err != nil {
		return 0, "", err
	}
	body := fmt.Appendf(nil, "old %d\n", w.size)
	for _, h := range proof {
		body = append(base64.StdEncoding.AppendEncode(body, h[:]), '\n')
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.endpoint, bytes.NewReader(slices.Concat(body, []byte("\n"), c.note)))
	if err != nil {
		return 0, "", err
	}
	resp, err := w.http.Do(req)
	if err != nil {
		return 0, "", redact.Error(err)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxReplySize+1))
	if len(data) > maxReplySize {
		err = fmt.Errorf("its reply is over the limit of %d bytes", maxReplySize)
	}
	return resp.StatusCode, string(data), err
}

func parseSize(reply string) (uint64, bool) {
	size, err := strconv.ParseUint(strings.TrimSuffix(reply, "\n"), 10, 64)
	return size, err == nil && reply == strconv.FormatUint(size, 10)+"\n"
}

// verifiedLine picks the witness's cosignature from a reply, which may have others by keys that we do not know.
func (w *witnessClient) verifiedLine(c candidate, reply string) (string, error) {
	if strings.Count(reply, "\n") > maxReplyLines {
		return "", fmt.Errorf("its reply is over the limit of %d lines", maxReplyLines)
	}
	for line := range strings.Lines(reply) {
		n, err := note.Open(slices.Concat(c.note, []byte(line)), note.VerifierList(w.Verifier))
		if err != nil {
			continue
		}
		// A policy counts no cosignature without a time that it can print.
		if at, err := fnote.CoSigV1Timestamp(n.Sigs[0]); err == nil && at.Unix() > 0 && at.Unix() < endOfTime.Unix() {
			return line, nil
		}
	}
	return "", errors.New("its reply has no valid cosignature by the key in the log policy")
}

var endOfTime = time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)
