package server

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
)

// A canned reply comes after its delay. With moved set, it is behind a redirect.
type canned struct {
	body  string
	delay time.Duration
	moved bool
}

func (c canned) RoundTrip(req *http.Request) (*http.Response, error) {
	select {
	case <-time.After(c.delay):
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
	resp := &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(c.body))}
	if c.moved && req.URL.Path != "/moved" {
		resp.StatusCode, resp.Header = http.StatusTemporaryRedirect, http.Header{"Location": {"/moved"}}
	}
	return resp, nil
}

func TestLimitsOfAWitnessesReply(t *testing.T) {
	w := newWorld(t)
	empty := testkit.NewLog(1).Head()
	c := candidate{testkit.Must(signHead(w.cfg.Signer, empty)), log.NewTree(nil, empty)}
	good := testkit.Must(testkit.Must(newWitnesses(w.cfg.Policy))[0].cosign(w.ctx, c))
	largest, longest := strings.Repeat("x", 128<<10-len(good)-1)+"\n"+good, strings.Repeat("x\n", 63)+good
	for name, tt := range map[string]struct {
		reply canned
		says  string
	}{
		"the most bytes": {canned{body: largest}, ""},
		"a byte more":    {canned{body: "x" + largest}, "limit of 131072 bytes"},
		"the most lines": {canned{body: longest}, ""},
		"a line more":    {canned{body: "x\n" + longest}, "limit of 64 lines"},
		"just in time":   {canned{body: good, delay: 5*time.Second - time.Millisecond}, ""},
		"late":           {canned{body: good, delay: 5*time.Second + time.Millisecond}, "deadline"},
		"a redirect":     {canned{body: good, moved: true}, "status 307"},
	} {
		client := testkit.Must(newWitnesses(w.cfg.Policy))[0]
		client.http.Transport = tt.reply
		synctest.Test(t, func(t *testing.T) {
			line, err := client.cosign(t.Context(), c)
			if (line == good) != (tt.says == "") || !strings.Contains(fmt.Sprint(err), tt.says) {
				t.Errorf("%s: got %q and %v, want %q", name, line, err, tt.says)
			}
		})
	}
}

// FuzzWitnessReply shows that whatever is taken from a reply is a cosignature that the policy counts.
func FuzzWitnessReply(f *testing.F) {
	fake := testkit.NewLog(1)
	c := candidate{fake.Key.SignCheckpoint(fake.Head()), log.NewTree(nil, fake.Head())}
	line := func(k testkit.Key, checkpoint []byte, at time.Time) string {
		return string(k.Cosign(checkpoint, at)[len(checkpoint):])
	}
	good := line(fake.Witnesses[0], c.note, fake.Now)
	client := &witnessClient{Witness: fake.Policy.Witnesses()[0]}
	if got, err := client.verifiedLine(c, line(testkit.NewKey("stranger"), c.note, fake.Now)+good); got != good {
		f.Fatalf("beside an unknown key: got %q and %v", got, err)
	}
	f.Add(good)
	f.Add("\n" + good + "\n")
	f.Add(strings.TrimSpace(good))
	f.Add(line(fake.Witnesses[0], c.note, time.Unix(0, 0)))
	f.Add(line(fake.Witnesses[0], c.note, endOfTime))
	f.Add(line(fake.Witnesses[0], fake.Key.SignCheckpoint(entry.Head{Size: 1}), fake.Now))
	f.Add("12\n")
	f.Add("012\n")
	f.Fuzz(func(t *testing.T, reply string) {
		if size, ok := parseSize(reply); ok && reply != fmt.Sprintln(size) {
			t.Fatalf("%q was read as %d", reply, size)
		}
		if line, err := client.verifiedLine(c, reply); err == nil {
			if _, err := fake.Policy.Open(slices.Concat(c.note, []byte(line))); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func TestAWitnessesTokenIsNotReported(t *testing.T) {
	w := newWorld(t)
	signed := w.await(w.open(), 0, 3)
	w.witnesses[0].inject(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	client := testkit.Must(newWitnesses(w.cfg.Policy))[0]
	client.endpoint += "?token=s3cr3t"
	_, err := client.cosign(w.ctx, candidate{signed.Checkpoint.Note, signed.Tree})
	if w.wantError(err, "add-checkpoint"); strings.Contains(err.Error(), "s3cr3t") {
		t.Error(err)
	}
}
