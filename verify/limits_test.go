package verify_test

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/chat"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/verify"
)

func TestBodiesAtTheirLimit(t *testing.T) {
	r, huge := newRig(t, script{}.play()), strings.Repeat(" ", verify.MaxBodySize+1)
	const unchecked = "receipt_missing" // the next check after the size
	for name, c := range map[string]struct {
		request, response, want string
		sent                    bool
	}{
		"the largest request":  {huge[1:], "", unchecked, true},
		"a larger one":         {huge, "", "too_large", false},
		"the largest response": {"", huge[1:], unchecked, true},
		"a larger response":    {"", huge, "too_large", true},
	} {
		sent := false
		r.answerWith(func(req *http.Request) answer {
			sent = req.ContentLength == int64(len(c.request))
			return answer{status: http.StatusOK, header: http.Header{}, body: []byte(c.response)}
		})
		if got := r.send(http.MethodPost, chat.Completions.Path, c.request); got.refusal() != c.want || sent != c.sent {
			t.Errorf("%s: got %.200s, and sent is %v", name, got.body, sent)
		}
	}
}

func TestEarlyEventsAtTheirLimit(t *testing.T) {
	const start, end = `data: {"forged":"`, "\"}\n\n"
	r := newRig(t, script{}.play())
	for size, early := range map[int]bool{256 << 10: true, 256<<10 + 1: false} {
		event := []byte(start + strings.Repeat("a", size-len(start+end)) + end)
		// After other events, some of it has been read ahead.
		for _, isFirst := range []bool{true, false} {
			r.inSpans(func(others, last []byte) io.Reader {
				if isFirst {
					return bytes.NewReader(slices.Concat(event, others, last))
				}
				return bytes.NewReader(slices.Concat(others, event, last))
			})
			if got := r.askIn(chat.Completions, true).body; bytes.Contains(got, []byte("forged")) != early || !bytes.Contains(got, []byte("receipt_false")) {
				t.Errorf("%d bytes, first is %v: got %.300s", size, isFirst, got)
			}
		}
	}
}

func TestReceiptsWithoutAProofAtTheirLimit(t *testing.T) {
	r := newRig(t, script{}.play())
	r.transport.AddPending(100_000 - 1)
	r.expectRefusal("the last with room", "")
	if r.expectRefusal("one more", "log_unavailable"); len(r.answers) != 1 {
		t.Error("the request was sent")
	}
}

func TestRememberedInstancesAtTheirLimit(t *testing.T) {
	r := newRig(t, script{}.play())
	r.ask()
	for others, remembered := range map[int]bool{1023: true, 1024: false} {
		r.transport.MeetInstances(others)
		reads := r.logReads.Load()
		if r.expectRefusal("an honest guard", ""); (r.logReads.Load() == reads) != remembered {
			t.Errorf("after %d others, the log was read %d times", others, r.logReads.Load()-reads)
		}

		// Only a checker that judges the enrolment again sees that its policy was changed.
		s := script{}.play()
		checker := s.checkerThatPassed(t)
		checker.MeetInstances(others)
		s.policy.AllowSimulated = false
		if _, err := checker.Check(s.proof, s.bodies); (err == nil) != remembered {
			t.Errorf("a checker, after %d others: got %v", others, err)
		}
	}
}

func TestAProofKeepsNoBundle(t *testing.T) {
	s := ruledStory(script{})
	s.approve()
	files := s.log.Files()
	s.proof = testkit.Must(verify.SearchIn(t.Context(), s.policy, files, s.receipt))
	// An entry that points into its bundle is wiped with it.
	for _, data := range files {
		if !bytes.Equal(data, s.proof.Batch.Checkpoint) {
			clear(data)
		}
	}
	s.expect(t, "after the bundles were wiped", passes)
}

func TestTurnsAtTheirLimit(t *testing.T) {
	for n, says := range map[int]string{1000: "turn 1: receipt", 1001: "1 to 1000 turns"} {
		_, err := verify.CheckConversation(script{}.play().policy, slices.Repeat([]verify.Turn{{Proof: new(entry.Proof)}}, n))
		wantText(t, err, says)
	}
}
