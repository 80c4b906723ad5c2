package report

import (
	"bytes"
	"crypto/sha256"
	"encoding/csv"
	"errors"
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/mod/sumdb/note"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

// TestFilesStayTheSame guards the reports that people hold. If the report's digest changes, so must format; if only
// the page or the table does, so must currentLayout.
func TestFilesStayTheSame(t *testing.T) {
	d := eventful(t).january()
	var got []string
	for _, k := range Kinds {
		got = append(got, fmt.Sprintf("%.8x", sha256.Sum256(signed(t, d, k))))
	}
	equal(t, "digests", append(got, d.Digest.Short()), []string{"8aed6c2cf8a8a345", "5e92877f90494c9b", "e75c658419a8a2d3", "4d37bea28631"})
}

func TestAnyChangeToAFileShows(t *testing.T) {
	d := eventful(t).january()
	for _, k := range Kinds {
		file := signed(t, d, k)
		if _, err := parse(file); err != nil {
			t.Fatal(err)
		}
		for at := range file {
			// The body is under one hash. Every byte of the signature counts by itself.
			if at%53 != 0 && at < len(file)-350 {
				continue
			}
			for _, changed := range [][]byte{file[:at], slices.Concat(file[:at], []byte{file[at] ^ 1}, file[at+1:]), slices.Concat(file[:at], []byte("\n"), file[at:])} {
				if _, err := parse(changed); err == nil {
					t.Fatalf("%s: a change at byte %d of %d does not show", k.Name, at, len(file))
				}
			}
		}
		for _, changed := range [][]byte{append(slices.Clone(file), "All is well."...), bytes.Replace(file, []byte("at most 8"), []byte("at most 0"), 1)} {
			if _, err := Load(save(t, changed)); !errors.Is(err, ErrTampered) {
				t.Errorf("%s: got %v", k.Name, err)
			}
		}
	}
}

func TestSignatureIsOneNoteByTheNamedKey(t *testing.T) {
	d := eventful(t).january()
	own, other := keyOf(t, testkit.Verifier).Signer, keyOf(t, testkit.NewKey("other")).Signer
	for _, k := range Kinds {
		file := signed(t, d, k)
		body := file[:bytes.LastIndex(file, []byte(k.mark))]
		for _, signers := range [][]note.Signer{{other}, {own, other}} {
			seal := k.seal(testkit.Must(note.Sign(&note.Note{Text: k.statement(body)}, signers...)))
			_, err := parse(slices.Concat(body, []byte(k.mark+seal)))
			mentions(t, err, "not that of the key that it names")
		}
	}
	equal(t, "valid JSON", jsontext.Value(signed(t, d, jsonKind)).IsValid(), true)
}

func TestSignerCannotShowOneThingAndHoldAnother(t *testing.T) {
	s := eventful(t)
	d, signer := s.january(), keyOf(t, testkit.Verifier).Signer
	signed(t, d, jsonKind)
	for _, k := range []*Kind{htmlKind, csvKind} {
		lie := func() []byte {
			return testkit.Must(k.sign(bytes.ReplaceAll(testkit.Must(k.body(d)), []byte("At most 8"), []byte("At most 0")), signer))
		}
		d.Layout = currentLayout
		_, err := parse(lie())
		mentions(t, err, "shows something else")

		d.Layout = 99
		checker := Checker{Log: s.Files(), Policy: s.policy}
		data := testkit.Must(parse(testkit.Must(jsonKind.sign(testkit.Must(jsonKind.body(d)), signer))))
		equal(t, "its JSON alone", testkit.Must(checker.Check(t.Context(), data)).Confirmed, true)
		equal(t, "one document", data.Join(testkit.Must(parse(lie()))), true)
		mentions(t, testkit.Must(checker.Check(t.Context(), data)).Doubts, "Another release")
	}
	d.Digest[0]++
	_, err := parse(testkit.Must(jsonKind.sign(testkit.Must(jsonKind.body(d)), signer)))
	mentions(t, err, "its digest")
	d.Format = "rollcall-report/2"
	if _, err = parse(testkit.Must(jsonKind.sign(testkit.Must(jsonKind.body(d)), signer))); !errors.Is(err, entry.ErrUnsupported) {
		t.Errorf("a later format gave %v", err)
	}
}

func TestResavedFileGetsItsCauseAndNoAccusation(t *testing.T) {
	d := eventful(t).january()
	for _, k := range Kinds {
		file := string(signed(t, d, k))
		for cause, resaved := range map[string]string{
			"CRLF": strings.ReplaceAll(file, "\n", "\r\n"), "byte-order mark": "\ufeff" + file, "white space": strings.TrimSpace(file),
		} {
			_, err := Load(save(t, []byte(resaved)))
			mentions(t, err, cause)
			equal(t, "tampered", errors.Is(err, ErrTampered), false)
			_, err = Load(save(t, []byte(strings.Replace(resaved, "at most 8", "at most 0", 1))))
			equal(t, "tampered and resaved", errors.Is(err, ErrTampered), true)
		}
	}
}

var hostileNames = []string{
	`<script>alert(1)</script><img src=x onerror=alert(1)>`, `</title></pre>--><pre id="signature">"'&`, "<!-- rollcall-report data",
	`=HYPERLINK("x","y")`, "+1", "-1", "@SUM(A1)", "  =1", "a;=1;+2", "＝1", `a",=1,"b`, "gnp.\u202eexe\u2028\u200b", "{{.}}%s",
	"signature" + csvBlanks,
}

func TestHostileTextStaysText(t *testing.T) {
	tags := func(page []byte) (names []string) {
		for _, m := range regexp.MustCompile(`<[/!]?[\w-]*`).FindAll(page, -1) {
			names = append(names, string(m))
		}
		return names
	}
	documentOf := func(name string) (*site, *Document) {
		s := newSite(t, name)
		s.deploy(strings.Replace(strictConfig, `"two"`, string(testkit.Must(encode(name+"\n\x1b[2J"))), 1))
		s.deploy(laxConfig)
		s.days(4)
		d := s.document(time.Time{}, time.Time{})
		d.Observations = []Observation{{Code: name, Message: "\r\n" + name}}
		return s, d
	}
	_, harmless := documentOf("chat")
	for _, name := range hostileNames {
		s, d := documentOf(name)
		page, table := signed(t, d, htmlKind), signed(t, d, csvKind)
		equal(t, "elements", tags(page), tags(signed(t, harmless, htmlKind)))
		mentions(t, html.UnescapeString(string(page)), "<h1><bdi>"+visible(name)+"</bdi></h1>")
		for _, file := range [][]byte{page, table} {
			if bytes.ContainsFunc(file, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
				t.Errorf("%q: a file has an unprintable character", name)
			}
			equal(t, "service", testkit.Must(parse(file)).Report.Service, name)
		}
		for _, comma := range ",;" {
			reader := csv.NewReader(bytes.NewReader(table))
			if reader.Comma = comma; comma == ';' {
				reader.LazyQuotes, reader.FieldsPerRecord = true, -1
			}
			for _, cell := range slices.Concat(testkit.Must(reader.ReadAll())...) {
				if strings.IndexAny(strings.TrimSpace(cell), "=+-@＝") == 0 {
					t.Errorf("%q: the cell %q is a formula", name, cell)
				}
			}
		}
		equal(t, "confirmed", s.check(d, Checker{Policy: s.policy}).Confirmed, true)
	}
}

func TestPageLoadsAndRunsNothing(t *testing.T) {
	page := signed(t, eventful(t).january(), htmlKind)
	if found := regexp.MustCompile(`(?i)<script|<link|\ssrc=|\shref=|url\(|@import|ZgotmplZ`).Find(page); found != nil {
		t.Errorf("the page has %q", found)
	}
}
