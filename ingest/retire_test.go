package ingest

import (
	"testing"

	"github.com/rollcall-log/rollcall/entry"
)

func TestRetiredKeysEnrolNoMore(t *testing.T) {
	for says, retire := range map[string]func(*Config){
		"no longer a provider": func(c *Config) { c.Providers["chat"] = []entry.PublicKey{stranger.Public} },
		"is retired":           func(c *Config) { c.RetiredEnrolmentKeys = []entry.PublicKey{enrolmentKey.Public} },
	} {
		t.Run(says, func(t *testing.T) {
			w := readyWorld(t)
			declared, enrolled := w.enrol()
			w.restart(retire)
			w.wantRefusal(sign(enrolment(declared.ID, w.checkpoint(0)), stranger, enrolmentKey).Leaf, unauthorized, says)
			if says == "is retired" {
				w.wantRefusal(sign(&entry.Blob{Service: "chat", Data: []byte("x")}, enrolmentKey).Leaf, unauthorized, says)
			}
			// A guard that has enrolled must still be able to account for its requests.
			for want, e := range []*entry.Entry{declared, enrolled, sign(batch(enrolled.ID, 0, 0), instanceKey)} {
				if index := w.submit(e); index != uint64(want) {
					t.Errorf("the %v is at index %d, want %d", e.Body.Type(), index, want)
				}
			}
		})
	}
}
