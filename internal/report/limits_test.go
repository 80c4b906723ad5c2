package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

func TestFileSizeLimit(t *testing.T) {
	equal(t, "the real limit", maxFileSize, 64<<20)
	defer func() { maxFileSize = 64 << 20 }()
	d := briefDocument(t)
	for _, k := range Kinds {
		maxFileSize = 64 << 20
		file := signed(t, d, k)
		for _, maxFileSize = range []int{len(file), len(file) - 1} {
			_, unsigned := d.Sign(k, keyOf(t, testkit.Verifier))
			_, unread := Load(save(t, file))
			for _, err := range []error{unsigned, unread} {
				if maxFileSize == len(file) {
					equal(t, k.Name, err, nil)
				} else {
					mentions(t, err, "limit")
				}
			}
		}
	}
}

func TestItemLimit(t *testing.T) {
	equal(t, "items", countItems([]byte(`{"a": [1, [], {"b": [null], "c": "[,]"}], "d": 2}`)), 4)
	body := func(items int) []byte {
		return []byte(jsonKind.start + `1", "report": {"notes": [""], "not_proved": [` + strings.Repeat(`"",`, items-2) + `""]}`)
	}
	equal(t, "at the limit", len(testkit.Must(decodeDocument(append(body(maxItems), jsonEnd...))).Report.NotProved), maxItems-1)
	_, err := parse(testkit.Must(jsonKind.sign(body(maxItems+1), keyOf(t, testkit.Verifier).Signer)))
	equal(t, "over it", err, errTooManyItems)
}

func TestListedFindingsLimit(t *testing.T) {
	for _, n := range []uint64{250, 251} {
		s := newSite(t, "chat.example")
		s.deploy(strictConfig)
		// Each of January and February gets that many invalid entries, and as many guards that never answer.
		for range 2 {
			s.days(3)
			s.deploy(strictConfig)
			declaration := testkit.Must(entry.ParseUnverified(testkit.Origin, s.Leaves[len(s.Leaves)-2]))
			for range n {
				s.Append([]byte{})
				s.provider.Enrol(s.Log, declaration)
			}
			s.days(28)
		}
		r := s.document(month(2), month(3)).Report
		listed := map[string]int{}
		for _, f := range r.Findings {
			listed[fmt.Sprint(f.Code, " earlier=", f.Earlier)]++
		}
		equal(t, "listed", listed, map[string]int{"invalid-entry earlier=false": 250, "invalid-entry earlier=true": 250, "lost earlier=false": 250, "lost earlier=true": 250})
		equal(t, "sums", []any{r.Verdict, r.MoreFindings, r.Arose, r.CarriedOver}, []any{audit.Violated, 4 * (n - 250), 8 * n, 8 * n})
	}
}

func TestListedChangesLimits(t *testing.T) {
	var l changeList
	for range maxChanges - 1 {
		l.add(Changed, "%s", strings.Repeat("é", maxChangeText))
	}
	l.add(Weaker, "%s", strings.Repeat("é", maxChangeText+1))
	got := l.sorted()
	equal(t, "at the limit", []any{len(got), got[0].Text, got[199].Text}, []any{200, strings.Repeat("é", 600) + "… (cut short)", strings.Repeat("é", 600)})
	l.add(Weaker, "Last.")
	got = l.sorted()
	equal(t, "over it", []any{len(got), got[1].Text, got[200].Text}, []any{201, "Last.", "Further changes that are not listed: 1."})
}
