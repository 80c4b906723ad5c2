package catalogue

import (
	stdjson "encoding/json"
	"net/mail"
	"net/url"
	"path"
	"strings"
	"testing"
)

var helperCases = []struct {
	expression           string
	yes, no, undecidable []string
}{
	{
		`pathWithin(args.v, ["/srv/a/", "/opt"])`,
		[]string{"/srv/a", "/srv/a/", "/srv//a/./b", "/opt/x y/100%", "/srv/a/..b", "/srv/a/日本"},
		[]string{"/", "/srv", "/srv/ab", "/SRV/a", "/etc/srv/a"},
		[]string{
			"", "srv/a", "/srv/a/..", "/srv/a/../a/b", "/srv/b/../a", `/srv/a/..\b`, "/srv/a/%2e%2E/b", "/srv/a/%252e", "/srv/a/．．/b",
			"/srv/a/‥/b", "/srv/a/x／y", "/srv/a/..;/b", "/srv/a/.. /b", "/srv/a/..../b", "/srv/a/\nb", "/srv/a/.\u200b./b", "/srv/a ",
			"/srv/a/" + strings.Repeat("x", maxPathBytes),
		},
	},
	{
		`pathWithin(args.v, "notes")`,
		[]string{"notes/a", "./notes"}, []string{"notes2", "."},
		[]string{"/notes", "../notes", "~/notes", "$HOME/notes", "-notes", "C:/notes", "file:///notes"},
	},
	{`cleanPath(args.v) == "/a/b"`, []string{"/a//b/"}, []string{"/a"}, []string{"/a/c/../b"}},
	{
		`mailDomain(args.v) == "example.com"`,
		[]string{"a@example.com", "O'Neil.b+c@EXAMPLE.com"},
		[]string{"a@examp1e.com", "a@xexample.com", "a@example.com.example.net", "a@xn--exmple-4nf.com", "example.com@example.net"},
		[]string{
			"example.com", "a@example.com.", "a@ex\u0430mple.com", "\u212a@example.com", "a@example.net@example.com", `"a@example.net"@example.com`,
			"a%example.net@example.com", "example.net!a@example.com", "A <a@example.com>", "a@example.com\n", "a@example.com\r\nBcc: b@example.net",
			"b@example.net a@example.com", "a@example.com(b)", "-oQ@example.com", "|sh@example.com", "a@[192.0.2.1]", "=?utf-8?q?b?=@example.com",
		},
	},
	{
		`urlWithin(args.v, "https://example.com/docs")`,
		[]string{"https://example.com/docs", "https://EXAMPLE.com:443/docs/a%20b?x=/../#y", "https://example.com/%64ocs/@a"},
		[]string{
			"http://example.com/docs", "https://example.com:8443/docs", "https://example.com/docs2", "https://example.com",
			"https://example.com.example.net/docs", "https://example.net/example.com/docs", "https://[2001:db8::1]/docs", "https://192.0.2.1/docs",
		},
		[]string{
			"example.com/docs", "//example.com/docs", "https:example.com/docs", "https:/example.com/docs", "https:///example.com/docs", "file:///docs",
			"https://example.com@example.net/docs", "https://example.net#@example.com/docs", "https://example.net?@example.com/docs",
			`https://example.com\@example.net/docs`, "https://example.com./docs", "https://example。com/docs", "https://%65xample.com/docs",
			"https://example.com:0443/docs", "https://example.com:65979/docs", "https://example.com/docs/../a", "https://example.com/docs/%2e%2e/a",
			"https://example.com/docs%2fa", "https://example.com/docs/%252e%252e/a", "https://example.com/docs/..;/a", "https://example.com/docs/%0d%0a",
			"https://example.com/docs/%c0%ae%c0%ae/a", " https://example.com/docs", "https://exam\tple.com/docs", "https://3221225985/", "https://0xc0.0x201/",
			"https://0300.0.2.1/", "https://[::ffff:192.0.2.1]/", "https://[example.com]/docs",
		},
	},
	{
		`domainWithin(urlHost(args.v), ["Example.com"])`,
		[]string{"http://example.com", "https://a.b.example.com:1/"}, []string{"https://notexample.com"}, []string{"https://.example.com"},
	},
	{`urlQuery(args.v) == ""`, []string{"https://example.com/#?a"}, []string{"https://example.com?a"}, []string{"?"}},
}

func withValue(value string) Call {
	return Call{"t", must(stdjson.Marshal(map[string]string{"v": value}))}
}

// An unclear value is denied whether the helper allows or, negated, refuses.
func TestHelpers(t *testing.T) {
	for _, test := range helperCases {
		plain, negated := manifestOf(t, "{v: string}", test.expression), manifestOf(t, "{v: string}", "!("+test.expression+")")
		expect := func(values []string, want, wantNegated Code) {
			for _, value := range values {
				if got, gotNegated := plain.Judge(State{}, withValue(value)), negated.Judge(State{}, withValue(value)); got.Code != want || gotNegated.Code != wantNegated {
					t.Errorf("%s on %.60q: got %q and negated %q", test.expression, value, got, gotNegated)
				}
			}
		}
		expect(test.yes, Allowed, OutsideLimit)
		expect(test.no, OutsideLimit, Allowed)
		expect(test.undecidable, Undecidable, Undecidable)
	}
}

// FuzzValues holds the helpers against the standard library's readings.
func FuzzValues(f *testing.F) {
	for _, test := range helperCases {
		for _, values := range [][]string{test.yes, test.no, test.undecidable} {
			for _, value := range values {
				f.Add(value)
			}
		}
	}
	f.Fuzz(func(t *testing.T, value string) {
		if _, err := cleanPath(value); err == nil && !beneath(path.Join("/root", value), "/root") {
			t.Fatal("the path escapes")
		}
		if clean, err := mailAddress(value); err == nil {
			if list, err := mail.ParseAddressList(value); err != nil || len(list) != 1 || !strings.EqualFold(list[0].Address, clean) {
				t.Fatalf("net/mail reads %v, %v", list, err)
			}
		}
		if clean, err := cleanURL(value); err == nil && len(clean) <= maxURLBytes {
			if again, err := cleanURL(clean); err == nil && again != clean {
				t.Fatalf("%q became %q", clean, again)
			}
			if host := must(url.Parse(clean)).Hostname(); host != must(urlHost(value)) {
				t.Fatalf("%q leads to %q", clean, host)
			}
		}
	})
}
