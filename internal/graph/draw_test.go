package graph_test

import (
	"bytes"
	"encoding/xml"
	"errors"
	"html"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/graph"
	"github.com/rollcall-log/rollcall/internal/testkit/tasktest"
)

// svgTexts returns a picture's words, and requires that it has nothing else but shapes.
func svgTexts(t *testing.T, svg []byte) (text string) {
	t.Helper()
	for d := xml.NewDecoder(bytes.NewReader(svg)); ; {
		token, err := d.Token()
		if errors.Is(err, io.EOF) {
			return text
		} else if err != nil {
			t.Fatal(err)
		}
		switch token := token.(type) {
		case xml.StartElement:
			if !slices.Contains([]string{"svg", "title", "rect", "path", "text"}, token.Name.Local) {
				t.Errorf("the picture has the element %q", token.Name.Local)
			}
		case xml.CharData:
			text += string(token)
		case xml.Comment, xml.ProcInst, xml.Directive:
			t.Errorf("the picture has %q", token)
		}
	}
}

var (
	dotString    = regexp.MustCompile(`"(?:[^"\\\n]|\\[\\"l])*"`)
	dotStatement = regexp.MustCompile(`^(digraph \w+ \{|  (graph|node|n\d+) \[[\w=,+ ]*\];|  n\d+ -> n\d+;|\}|)$`)
)

// dotTexts is svgTexts for DOT.
func dotTexts(t *testing.T, dot []byte) (text string) {
	t.Helper()
	for line := range strings.SplitSeq(dotString.ReplaceAllString(string(dot), ""), "\n") {
		if !dotStatement.MatchString(line) {
			t.Errorf("the DOT has the statement %q", line)
		}
	}
	for _, quoted := range dotString.FindAllString(string(dot), -1) {
		text += html.UnescapeString(strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\l`, "\n").Replace(quoted[1 : len(quoted)-1]))
	}
	return text
}

func squeezed(text string) string { return strings.Join(strings.Fields(text), "") }

func TestDrawingsSayAllInWords(t *testing.T) {
	s := tasktest.NewSite()
	g := pass(t, s, graph.Withhold(prove(t, s, s.Play("id", nil)), graph.Secrets{Arguments: true}))
	for _, text := range []string{svgTexts(t, g.SVG()), dotTexts(t, g.DOT())} {
		for _, want := range []string{"SIMULATED", `5 Call "mail": DENIED`, `7 Call "read": STOPPED`, `6 Inference by "model": BLOCKED`,
			`system call "socket"`, "Article 5", "replayed in part", "in full: 1 of 8", "recorded by instance"} {
			if !strings.Contains(squeezed(text), squeezed(want)) {
				t.Errorf("%q is not in\n%s", want, text)
			}
		}
	}
	if edges := bytes.Count(g.DOT(), []byte(" -> ")); edges != 11 {
		t.Errorf("there are %d edges, want 11", edges)
	}
}

func TestHostileNamesStayText(t *testing.T) {
	names := []string{`</text><script>alert(1)</script>`, `"]; n0 -> n9 [URL="x`, `a\`, `\N\G\l`, `&lt;b&gt; &#0;`, "]]><!--", "%!s(x)%d",
		"\u202eliam", "m\u0430il", "\x1b[2J\n\xff\uffff", strings.Repeat("漢", 200)}
	s := tasktest.NewSite()
	task := s.Start("id", nil)
	for _, name := range names {
		step := task.Call(name, "{}", "unlisted-tool")
		step.Verdicts = []entry.Verdict{{Safeguard: "x", On: strings.ToValidUTF8(name, ""), Result: "flag"}}
		step.Finish()
	}
	g := pass(t, s, prove(t, s, task.End()))
	for _, text := range []string{svgTexts(t, g.SVG()), dotTexts(t, g.DOT())} {
		for _, name := range names {
			if want := strconv.QuoteToASCII(entry.ToolName(name)); !strings.Contains(squeezed(text), squeezed(want)) {
				t.Errorf("%s is not in\n%s", want, text)
			}
		}
		if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
			t.Errorf("a control character got through: %q", text)
		}
	}
}

// checkLanes requires that no edge runs through the mark of a node between its two ends.
func checkLanes(t *testing.T, g *graph.Graph) {
	t.Helper()
	lanes := g.Lanes()
	for child, n := range g.Nodes {
		for _, parent := range n.Parents {
			if slices.Contains(lanes[parent+1:child], lanes[parent]) {
				t.Errorf("the edge from %d to %d runs through a node: %v", parent, child, lanes)
			}
		}
	}
}
