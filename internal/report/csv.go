package report

import (
	"bytes"
	"encoding/base64"
	"encoding/csv"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-log/rollcall/internal/explain"
	"github.com/rollcall-log/rollcall/monitor/audit"
)

const (
	csvHeader = "row,service,from,until,name,records,served,flagged,blocked,failed,aborted,unapproved_records,arose,carried_over,text"
	// The rows of data and signature have only their text, behind a label that no spreadsheet takes for a formula.
	csvBlanks = ",,,,,,,,,,,,,,base64:"
	// csvChunk keeps a cell well under a spreadsheet's 32,767 characters.
	csvChunk = 12_000
)

// The CSV file is one table, whose first column says what each row is.
var csvKind = &Kind{
	Name: "csv", MediaType: "text/csv; charset=utf-8",
	start: csvHeader + "\n", mark: "signature" + csvBlanks,
	body: csvBody,
	data: func(body []byte) ([]byte, error) {
		var text []byte
		for line := range bytes.Lines(body) {
			if chunk, ok := bytes.CutPrefix(line, []byte("data"+csvBlanks)); ok {
				text = append(text, chunk...)
			}
		}
		return base64.StdEncoding.AppendDecode(nil, text)
	},
	seal:   func(signed []byte) string { return base64.StdEncoding.EncodeToString(signed) + "\n" },
	unseal: base64.StdEncoding.DecodeString,
}

// formula matches at a semicolon too, where a spreadsheet in much of Europe starts a new cell.
var formula = regexp.MustCompile(`(^|;)([\pZ"]*[=+\-@＝＋－＠])`)

func inert(text string) string { return formula.ReplaceAllString(visible(text), "$1'$2") }

type csvRow struct {
	kind, name, text string
	from, until      time.Time
	traffic          *audit.Traffic
	// arose and carried are "" where they do not apply.
	arose, carried string
}

func (row csvRow) cells(service string) []string {
	moment := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.UTC().Format(time.RFC3339)
	}
	counts := make([]string, 7)
	if t := row.traffic; t != nil {
		o := t.Outcomes
		counts = mapped([]uint64{t.Records, o.Served, o.Flagged, o.Blocked, o.Failed, o.Aborted, t.UnapprovedRecords}, func(n uint64) string { return fmt.Sprint(n) })
		row.arose = fmt.Sprint(t.Arose)
	}
	return mapped(slices.Concat([]string{row.kind, service, moment(row.from), moment(row.until), row.name}, counts, []string{row.arose, row.carried, row.text}), inert)
}

func csvBody(d *Document) ([]byte, error) {
	out := bytes.NewBufferString(csvHeader + "\n")
	w := csv.NewWriter(out)
	if err := w.WriteAll(mapped(csvRows(d), func(row csvRow) []string { return row.cells(d.Report.Service) })); err != nil {
		return nil, err
	}
	data, err := encode(d)
	for chunk := range slices.Chunk(data, csvChunk) {
		fmt.Fprintf(out, "data%s%s\n", csvBlanks, base64.StdEncoding.EncodeToString(chunk))
	}
	return out.Bytes(), err
}

func csvRows(d *Document) []csvRow {
	r := d.Report
	rows := []csvRow{{kind: "period", name: string(r.Verdict), from: r.From, until: r.Until, traffic: &r.Traffic,
		carried: fmt.Sprint(r.CarriedOver), text: strings.TrimSpace(r.Headline() + ". " + r.Claim)}}
	say := func(kind, name string, texts ...string) {
		for _, text := range texts {
			if text != "" {
				rows = append(rows, csvRow{kind: kind, name: name, text: text})
			}
		}
	}
	if r.Simulated {
		say("warning", "SIMULATED", explain.Simulated)
	}
	say("warning", "incomplete", r.Incomplete...)
	say("warning", "weakened", d.Weakened())
	say("budget", "", r.Budget())
	say("instances", "", r.Census())
	for _, i := range r.Intervals {
		row := csvRow{kind: "interval", name: r.Step, from: i.From, until: i.Until, traffic: &i.Traffic}
		if !i.Reached {
			row.text = "not yet due"
		}
		rows = append(rows, row)
	}
	for _, declared := range r.Declarations {
		name := declared.ID.String()
		rows = append(rows, csvRow{kind: "declaration", name: name, from: declared.FirstUsed, until: declared.LastUsed, traffic: &declared.Traffic,
			text: fmt.Sprintf("Serial %d. Safeguards: %s. Models: %s.", declared.Serial, explain.Components(declared.Safeguards), explain.Components(declared.Models))})
		if tasks := declared.Tasks(); tasks != "" {
			say("agents", name, tasks)
		}
		say("asserted", name, declared.Asserted...)
		sentence := func(c Change) string { return string(c.Effect) + ": " + c.Text }
		say("change", name, mapped(declared.Changes, sentence)...)
		if h := d.HiddenOf(declared); h != nil {
			say("hidden-change", name, mapped(h.Changes, sentence)...)
		}
	}
	for _, f := range r.Findings {
		row := csvRow{kind: "finding", name: string(f.Code), from: f.Time, text: f.Message + " (" + Bearing(f) + ")"}
		if f.Class == audit.Absence {
			row.arose, row.carried = fmt.Sprint(f.Arose), fmt.Sprint(f.CarriedOver)
		}
		rows = append(rows, row)
	}
	if r.MoreFindings > 0 || r.MoreUnused > 0 {
		say("note", "", fmt.Sprintf("Not listed: %d findings, and %d declarations under which nothing ran.", r.MoreFindings, r.MoreUnused))
	}
	say("note", "", r.Notes...)
	say("not-proved", "", r.NotProved...)
	for _, o := range d.Observations {
		rows = append(rows, csvRow{kind: "observation", name: o.Code, from: o.First, until: o.Last,
			text: fmt.Sprintf("The signer's word, and no part of the report (count %d): %s", o.Count, o.Message)})
	}
	say("basis", "log", r.Origin)
	say("basis", "prefix", fmt.Sprintf("%d entries with the root %v", r.Head.Size, r.Head.Root))
	say("basis", "policy", "digest "+r.PolicyDigest.String())
	say("basis", "report", "digest "+d.Digest.String())
	say("basis", "signer", d.Signatory())
	return rows
}
