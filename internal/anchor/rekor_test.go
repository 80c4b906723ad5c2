package anchor

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

// A canned answer comes after its delay. With the status 409, it is the answer to the request that follows.
type canned struct {
	status int
	body   string
	delay  time.Duration
}

func (c canned) RoundTrip(req *http.Request) (*http.Response, error) {
	select {
	case <-time.After(c.delay):
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
	if req.Method == http.MethodGet {
		c.status = http.StatusOK
	} else if c.status == http.StatusConflict {
		c.body = "{}"
	}
	header := http.Header{"Content-Type": {"application/json"}, "Location": {"/api/v1/log/entries/00"}}
	return &http.Response{StatusCode: c.status, Header: header, Body: io.NopCloser(strings.NewReader(c.body)), Request: req}, nil
}

var anchorKey = testkit.NewKey("anchor.example")

func (c canned) record(t *testing.T, a *Anchor, keys Keys) (*Anchor, error) {
	r := Rekor{entriesAt(&url.URL{Scheme: "https", Host: "rekor.example"}, c), keys, anchorKey.Private}
	return r.Record(t.Context(), []byte(a.Checkpoint))
}

// answerFor returns what Rekor said when it took an anchor.
func answerFor(a *Anchor) string {
	type object = map[string]any
	r := a.Rekor
	return string(testkit.Must(json.Marshal(object{"00": object{
		"body": r.Entry, "integratedTime": r.Time, "logID": r.KeyID, "logIndex": r.Index,
		"verification": object{"signedEntryTimestamp": r.Signature,
			"inclusionProof": object{"logIndex": r.TreeIndex, "hashes": r.Path, "checkpoint": r.Checkpoint}},
	}}, json.Deterministic(true))))
}

func TestLimitsOfAnAnswer(t *testing.T) {
	a, keys := saved()
	answer := answerFor(a)
	largest := strings.Repeat(" ", 256<<10-len(answer)) + answer
	for name, c := range map[string]struct {
		answer canned
		says   string
	}{
		"the largest":    {canned{http.StatusCreated, largest, 0}, ""},
		"a byte more":    {canned{http.StatusCreated, " " + largest, 0}, "too large"},
		"just in time":   {canned{http.StatusCreated, answer, time.Minute - time.Millisecond}, ""},
		"late":           {canned{http.StatusCreated, answer, time.Minute + time.Millisecond}, "deadline"},
		"found in time":  {canned{http.StatusConflict, answer, time.Minute/2 - time.Millisecond}, ""},
		"found too late": {canned{http.StatusConflict, answer, time.Minute/2 + time.Millisecond}, "deadline"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				_, err := c.answer.record(t, a, keys)
				if (err == nil) != (c.says == "") || (err != nil && (!IsOutage(err) || !strings.Contains(err.Error(), c.says))) {
					t.Errorf("got %v, want %q", err, c.says)
				}
			})
		})
	}
}

// FuzzRekorAnswer shows that no answer stops a recorder, and that only a true one is stored.
func FuzzRekorAnswer(f *testing.F) {
	genuine, keys := saved()
	statuses := []int{http.StatusCreated, http.StatusConflict, http.StatusOK, http.StatusBadRequest, http.StatusInternalServerError}
	for i := range statuses {
		f.Add(uint8(i), answerFor(genuine))
		f.Add(uint8(i), `{"code": 400, "message": "\u001b[2J"}`)
		f.Add(uint8(i), `{"00": null}`)
	}
	f.Fuzz(func(t *testing.T, status uint8, body string) {
		a, err := canned{status: statuses[int(status)%len(statuses)], body: body}.record(t, genuine, keys)
		switch {
		case err == nil:
			wantSameClaim(t, testkit.Must(Parse(testkit.Must(a.Marshal()))), genuine)
		case !errors.Is(err, ErrUnavailable) && !errors.Is(err, ErrNotRecorded), strings.Contains(err.Error(), "\x1b"):
			t.Fatalf("got %q", err)
		}
	})
}
