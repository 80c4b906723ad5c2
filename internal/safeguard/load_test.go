package safeguard

import (
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

func TestAURLNeedsAHostAndAValidPort(t *testing.T) {
	for text, valid := range map[string]bool{
		"http://a.example": true, "https://[::1]:65535/base": true, "http://a.example:65536": false, "http://:8080": false,
	} {
		doc := testkit.Must(yamlfile.Parse("guard.yaml", []byte("version: 1\nurl: "+text+"\n"), "url"))
		if LoadURL(doc.Get("url"), false, "via"); (doc.Err() == nil) != valid {
			t.Errorf("%s: %v", text, doc.Err())
		}
	}
}
