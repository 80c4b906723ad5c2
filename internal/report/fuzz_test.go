package report

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func FuzzFile(f *testing.F) {
	d := briefDocument(f)
	var files [][]byte
	for _, k := range Kinds {
		files = append(files, signed(f, d, k))
		f.Add(files[len(files)-1])
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		_, err := parse(file)
		if isSigned := slices.ContainsFunc(files, func(signed []byte) bool { return bytes.Equal(signed, file) }); isSigned != (err == nil) {
			t.Errorf("signed: %v, and yet the error is %v", isSigned, err)
		}
	})
}

// FuzzDocument stands for a hostile signer, whose data passes the check of the signature.
func FuzzDocument(f *testing.F) {
	d := briefDocument(f)
	signed(f, d, jsonKind)
	f.Add(testkit.Must(encode(d)))
	f.Add([]byte(`{"format":"rollcall-report/1","report":{"service":"=<b>","intervals":[{"records":1}],"findings":[{}],"policy":{"logs":[{}]}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		d, err := decodeDocument(data)
		if err != nil {
			return
		}
		if p, err := d.Report.Policy.policy(); err == nil && trustOf(p).Origin != d.Report.Policy.Origin {
			t.Error("the policy is of another log")
		}
		want, err := encode(d)
		if err != nil {
			return
		}
		for _, k := range []*Kind{htmlKind, csvKind} {
			body, err := k.body(d)
			if err != nil {
				continue
			}
			if held, err := k.data(body); err != nil || !bytes.Equal(held, want) {
				t.Errorf("the %s file holds other data: %v", k.Name, err)
			}
			if bytes.Contains(body, []byte("<script")) && k == htmlKind || bytes.ContainsFunc(body, func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
				t.Errorf("the %s file has a script or a control character", k.Name)
			}
		}
	})
}

func FuzzConfigurations(f *testing.F) {
	f.Add([]byte(strictConfig), []byte(laxConfig))
	f.Add([]byte(withTools(localMail)), []byte(withTools(remoteMail)))
	f.Add([]byte(`{"safeguards":[{"name":"a"},{"name":"a","categories":["x"]}]}`), []byte("not JSON"))
	f.Fuzz(func(t *testing.T, older, newer []byte) {
		var same, changed changeList
		if same.addConfiguration(older, older); len(same) > 0 {
			t.Errorf("it differs from itself: %q", same)
		}
		changed.addConfiguration(older, newer)
		for _, c := range changed.sorted() {
			if !utf8.ValidString(c.Text) || utf8.RuneCountInString(strings.TrimSuffix(c.Text, "… (cut short)")) > maxChangeText {
				t.Errorf("got %q", c.Text)
			}
		}
	})
}

func FuzzPeriod(f *testing.F) {
	for _, seed := range [][3]string{{"2026-Q1"}, {"last month"}, {"31st Sept 2026"}, {"1.2.2026"}, {"", "2026-01-01 10:00", "2026-01-31T22:00+01:00"}, {"", "", "9998"}} {
		f.Add(seed[0], seed[1], seed[2])
	}
	f.Fuzz(func(t *testing.T, period, from, to string) {
		start, end, err := ParsePeriod(period, from, to, month(3))
		if err != nil {
			return
		}
		if start.IsZero() != (period+from == "") || end.IsZero() != (period+to == "") || (!end.IsZero() && !start.Before(end)) {
			t.Errorf("got %v to %v", start, end)
		}
		for _, moment := range []time.Time{start, end} {
			if _, err := encode(moment); err != nil || moment.Nanosecond() != 0 {
				t.Errorf("a report cannot hold %v: %v", moment, err)
			}
		}
	})
}

// FuzzInputs covers the two files that a signer adds to a report.
func FuzzInputs(f *testing.F) {
	f.Add(testkit.Must(Share(entry.Hash{1}, entry.Hash{2}, []byte(strictConfig))))
	f.Add([]byte(`{"service":"chat.example","sent":20,"claim":"At most half.","since":"2026-01-01T00:00:00+01:00","observations":[{"code":"bypass","count":2}]}`))
	f.Fuzz(func(t *testing.T, file []byte) {
		path := save(t, file)
		if s, err := LoadShared(path); err == nil {
			again, err := LoadShared(save(t, testkit.Must(Share(s.Declaration, s.Salt, s.Configuration))))
			if err != nil || again.Declaration != s.Declaration || again.Salt != s.Salt || !bytes.Equal(again.Configuration, s.Configuration) {
				t.Errorf("an export of %+v holds %+v, %v", s, again, err)
			}
		}
		if observations, err := LoadProbes(path, "chat.example"); err == nil && (observations[0].Code != "probes" || observations[0].Count == 0) {
			t.Errorf("the observations start with %+v", observations[0])
		}
	})
}
