package about_test

import (
	"bytes"
	"testing"

	"github.com/rollcall-log/rollcall/internal/about"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func FuzzParse(f *testing.F) {
	for _, ingest := range []string{"", ":8081", "tls://log.example:443", "[::1]:0"} {
		f.Add(about.Marshal(testkit.NewLog(2).Policy, ingest))
	}
	f.Add([]byte(`{"format": "rollcall-log/2"}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		l, err := about.Parse(data)
		if err != nil {
			return
		}
		again, err := about.Parse(about.Marshal(l.Policy, l.Ingest))
		if err != nil || again.Ingest != l.Ingest || !bytes.Equal(again.Policy.Marshal(), l.Policy.Marshal()) {
			t.Errorf("%+v reads back as %+v, %v", l, again, err)
		}
	})
}
