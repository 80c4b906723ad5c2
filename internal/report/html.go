package report

import (
	"bytes"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"html"
	"html/template"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/internal/fingerprint"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

const (
	htmlData = "<!-- rollcall-report data\n"
	htmlEnd  = "</pre>\n</footer>\n</body>\n</html>\n"
)

// The HTML file is a page that loads and runs nothing. The document is in a comment, as base64.
var htmlKind = &Kind{
	Name: "html", MediaType: "text/html; charset=utf-8",
	start: "<!doctype html>\n<html lang=\"en\" data-rollcall-report>\n", mark: `<pre id="signature">`,
	body: htmlBody,
	data: func(body []byte) ([]byte, error) {
		at := bytes.LastIndex(body, []byte(htmlData))
		if at < 0 {
			return nil, errors.New("no data")
		}
		return base64.StdEncoding.AppendDecode(nil, bytes.TrimSuffix(body[at+len(htmlData):], []byte("-->\n")))
	},
	seal: func(signed []byte) string { return html.EscapeString(string(signed)) + htmlEnd },
	unseal: func(rest string) ([]byte, error) {
		return []byte(html.UnescapeString(strings.TrimSuffix(rest, htmlEnd))), nil
	},
}

var (
	//go:embed page.html
	pageText string
	//go:embed page.css
	pageStyle string
)

var page = sync.OnceValue(func() *template.Template {
	// A checkout with CRLF line ends must give the same bytes.
	unix := strings.NewReplacer("\r\n", "\n").Replace
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"style": func() template.CSS { return template.CSS(unix(pageStyle)) },
		"text":  func(value any) string { return visible(fmt.Sprint(value)) },
		"lines": func(text string) string { return strings.Join(mapped(strings.Split(text, "\n"), visible), "\n") },
		"policy": func(t trust) (string, error) {
			data, err := encode(t, jsontext.WithIndent("  "))
			return string(data), err
		},
		"number": explain.Number, "counted": explain.Counted, "moment": explain.Moment, "bearing": Bearing, "tone": tone, "chart": chartOf,
		"label": (*Report).label, "fingerprint": fingerprint.OfDigest, "simulated": func() string { return explain.Simulated },
	}).Parse(unix(pageText)))
})

func htmlBody(d *Document) ([]byte, error) {
	var out bytes.Buffer
	if err := page().Execute(&out, d); err != nil {
		return nil, err
	}
	data, err := encode(d)
	out.WriteString(htmlData)
	for line := range slices.Chunk(data, 90) {
		out.WriteString(base64.StdEncoding.EncodeToString(line) + "\n")
	}
	out.WriteString("-->\n")
	return out.Bytes(), err
}

func tone(r *Report) string {
	switch {
	case r.Verdict == audit.Violated || r.OverBudget:
		return "bad"
	case r.Verdict == audit.Unaccounted:
		return "warn"
	case r.Verdict == audit.Complete && r.Instances.Ran > 0:
		return "good"
	}
	return "unknown"
}

// A column is an interval in the chart. Its parts are in thousandths of the tallest.
type column struct {
	Interval
	Released, Stopped, Unapproved int
}

type chart struct {
	Columns     []column
	Most        uint64
	First, Last Interval
}

func chartOf(intervals []Interval) (c chart) {
	for _, i := range intervals {
		c.Most = max(c.Most, i.Records+i.UnapprovedRecords)
	}
	share := func(n uint64) int {
		if n == 0 || c.Most == 0 {
			return 0
		}
		// However few they are, they show.
		return max(10, int(min(float64(n)/float64(c.Most), 1)*1000))
	}
	for _, i := range intervals {
		released := i.Outcomes.Served + i.Outcomes.Flagged
		c.Columns = append(c.Columns, column{i, share(released), share(i.Records - released), share(i.UnapprovedRecords)})
		c.First, c.Last = intervals[0], i
	}
	return c
}
