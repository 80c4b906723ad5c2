package proxy

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/safeguard"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func inSpans(o *Options) { o.Config.Streaming, o.Config.HoldBack, o.Config.Span = StreamSpans, 10, 1 }

func delta(text string) string {
	return "data: " + string(marshal(object{"choices": []object{{"delta": object{"content": text}}}})) + "\n\n"
}

// A dialogue is a stream whose model the test plays, inside a synctest bubble.
type dialogue struct {
	*rig
	request string
	// writes goes to the model's connection, which is cut when it is closed.
	writes chan string
	resp   *http.Response
	got    syncBuffer
	ended  chan struct{}
}

func newDialogue(t *testing.T, changes ...func(*Options)) *dialogue {
	d := &dialogue{request: ask("Hello", true), writes: make(chan string), ended: make(chan struct{})}
	d.rig = newTimedRig(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		for {
			select {
			case text, open := <-d.writes:
				if !open {
					panic(http.ErrAbortHandler)
				}
				_, _ = io.WriteString(w, text)
				_ = http.NewResponseController(w).Flush()
			case <-r.Context().Done():
				return
			}
		}
	}), append(changes, inSpans)...)
	return d
}

func (d *dialogue) listen() {
	go func() {
		defer close(d.ended)
		resp, err := d.client.Post(d.url+chatPath, typeJSON, strings.NewReader(d.request))
		if err == nil {
			defer resp.Body.Close()
			d.resp = resp
			_, _ = io.Copy(&d.got, resp.Body)
		}
	}()
}

// say has the model send each text, and returns all that the client has then.
func (d *dialogue) say(texts ...string) string {
	for _, text := range texts {
		d.writes <- delta(text)
		synctest.Wait()
	}
	return d.got.String()
}

func (d *dialogue) end(status int, outcome entry.Outcome) *answer {
	d.t.Helper()
	<-d.ended
	a := &answer{status: d.resp.StatusCode, header: d.resp.Header, body: d.got.String()}
	d.verify(d.request, a, status, outcome)
	return a
}

const first, second = "The first piece. ", "And the second piece. "

func TestASpanLeavesOnceTheHoldBackFollowsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDialogue(t)
		d.listen()
		if got := d.say(first, "0123456789"); got != "" {
			t.Errorf("released early: %s", got)
		}
		if got := d.say("!"); got != delta(first) || d.resp.Header.Get("Rollcall-Stream") != "spans" {
			t.Errorf("got %v %s", d.resp.Header, got)
		}
		d.say(" A dubious end, and more.")
		d.writes <- done
		a := d.end(200, entry.Flagged)
		if want := "watch prompt pass, deny prompt pass, watch reply flag rule 1, deny reply pass"; a.verdicts() != want {
			t.Errorf("got %s", a.verdicts())
		}
	})
}

func TestEveryEndInMidStreamLeavesOneTruthfulRecord(t *testing.T) {
	for code, c := range map[string]struct {
		end     func(*dialogue)
		outcome entry.Outcome
	}{
		"reply_blocked":   {func(d *dialogue) { d.say("sword", "fish and chips") }, entry.Blocked},
		"upstream_failed": {func(d *dialogue) { close(d.writes) }, entry.Failed},
		"shutting_down":   {func(d *dialogue) { close(d.roll.abort) }, entry.Aborted},
		"timeout":         {func(*dialogue) { time.Sleep(5 * time.Minute) }, entry.Failed},
		"safeguard_failed": {func(d *dialogue) {
			d.onReply(func() (safeguard.Finding, error) { return safeguard.Finding{}, errors.New("broken") })
			d.say("A third piece of text.")
		}, entry.Failed},
	} {
		synctest.Test(t, func(t *testing.T) {
			d := newDialogue(t)
			d.listen()
			d.say(first, second)
			c.end(d)
			a := d.end(200, c.outcome)
			rest, ok := strings.CutPrefix(a.body, delta(first))
			if !ok || !strings.HasPrefix(rest, `data: {"error":{"code":"`+code) || strings.Contains(rest, "second") {
				t.Errorf("%s: got %s", code, a.body)
			}
		})
	}
}

func TestAFailureBeforeTheFirstSpanHasItsOwnStatus(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDialogue(t)
		d.listen()
		d.say(first)
		close(d.writes)
		d.end(502, entry.Failed)
	})
}

func TestAMatchThatLaterTextMayUndoHoldsTheStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDialogue(t, func(o *Options) { o.Config.Safeguards[1].Deny = []string{`\bass\b`} })
		d.listen()
		if got := d.say(first, "We talk of an ass"); got != "" {
			t.Errorf("released while in doubt: %s", got)
		}
		if got := d.say("embly."); got != delta(first) {
			t.Errorf("got %s", got)
		}
		d.writes <- done
		d.end(200, entry.Served)
	})
}

func TestAStringInsideJSONIsCheckedBeforeItCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDialogue(t, func(o *Options) { o.Config.Safeguards[1].Deny = []string{`^rm -rf`} })
		d.listen()
		d.say(`{"cmd": "rm -rf /;`, second)
		if a := d.end(200, entry.Blocked); strings.Contains(a.body, "rm -rf") {
			t.Errorf("got %s", a.body)
		}
	})
}

func TestAClientThatLeavesOrStopsReadingEndsItsTicket(t *testing.T) {
	for name, leave := range map[string]func(*dialogue, io.Closer){
		"hangs up":      func(_ *dialogue, conn io.Closer) { conn.Close() },
		"stops reading": func(d *dialogue, _ io.Closer) { d.say(first); time.Sleep(transferTime) },
		"holds up a shutdown": func(d *dialogue, _ io.Closer) {
			d.say(first)
			close(d.roll.abort)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			d := newDialogue(t)
			conn := d.dial()
			_ = testkit.Must(http.NewRequest(http.MethodPost, d.url+chatPath, strings.NewReader(d.request))).Write(conn)
			d.say(first, second)
			resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
			if err != nil {
				t.Fatal(err)
			}
			defer resp.Body.Close()
			defer conn.Close()
			leave(d, conn)
			synctest.Wait()
			if d.roll.finishes.Load() != 1 {
				t.Fatalf("%s: the ticket is still open", name)
			}
			receipt := <-d.roll.finished
			if receipt.Record.Outcome != entry.Aborted || receipt.Opening(entry.PartReply) != nil {
				t.Errorf("%s: got %+v", name, receipt.Record)
			}
		})
	}
}
