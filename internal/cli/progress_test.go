package cli

import (
	"strings"
	"testing"
	"time"
)

func TestProgress(t *testing.T) {
	for name, c := range map[string]struct {
		terminal bool
		step     time.Duration
		want     string
	}{
		"short": {false, time.Millisecond, ""},
		"file": {false, 5 * time.Second, "rollcall: audited 700 of 1000 entries (70%), about 15s left\n" +
			"rollcall: audited 900 of 1000 entries (90%), about 5s left\nrollcall: audited all 1000 entries in 20s\n"},
		"terminal": {true, time.Second, "\rrollcall: audited 800 of 1000 entries (80%), about 2s left" +
			"\rrollcall: audited 900 of 1000 entries (90%), about 1s left\r" + strings.Repeat(" ", 58) + "\r"},
	} {
		var said strings.Builder
		now := time.Unix(1, 0)
		p := &progress{to: &said, verb: "audited", terminal: c.terminal, now: func() time.Time { return now }}
		for done := uint64(600); done <= 1000; done += 100 {
			p.update(done, 1000)
			now = now.Add(c.step)
		}
		if p.erase(); said.String() != c.want {
			t.Errorf("%s: got %q", name, said.String())
		}
	}
}
