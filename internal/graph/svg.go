package graph

import (
	"bytes"
	"fmt"
	"html"
	"slices"

	"github.com/rollcall-log/rollcall/entry"
)

// The picture has one row for each node, in order: its mark in a lane at the left, and its words in a card at the
// right. So no edge crosses any text, however wide the graph. Shape, weight and words say all that colour says.
const (
	margin, laneWidth, lineHeight = 16, 28, 17
	cardColumns, cardWidth        = 84, 84*8 + 2*cardPadding
	cardPadding, cardGap          = 8, 10
	markRadius, markOffset        = 8, 16

	ink, faint, paper = "#1a1a1a", "#8a8a8a", "#ffffff"
	alarm, alarmFill  = "#a3200f", "#fdeeea"
)

// PictureMark starts every picture.
const PictureMark = `<svg class="rollcall-task"`

type point struct{ x, y int }

type canvas struct{ bytes.Buffer }

func (c *canvas) add(format string, args ...any) { fmt.Fprintf(c, format+"\n", args...) }

// text is the only way by which a name reaches the picture.
func (c *canvas) text(at point, text string, bold bool) {
	weight := ""
	if bold {
		weight = ` font-weight="bold"`
	}
	c.add(`<text x="%d" y="%d"%s>%s</text>`, at.x, at.y, weight, html.EscapeString(text))
}

// paragraphs writes the first in bold, and returns the height of them all.
func (c *canvas) paragraphs(corner point, paragraphs []string) (height int) {
	for i, paragraph := range paragraphs {
		for _, line := range wrap(paragraph, cardColumns) {
			height += lineHeight
			c.text(point{corner.x, corner.y + height - 4}, line, i == 0)
		}
	}
	return height
}

// SVG returns the graph as a picture that has no script, link or style sheet, and so can stand inside any page.
func (g *Graph) SVG() []byte {
	lanes := g.lanes()
	left := margin + (slices.Max(lanes)+1)*laneWidth + cardPadding
	var cards, edges, marks canvas
	y := margin + cards.paragraphs(point{margin, margin}, g.caption())
	y += cards.legend(point{margin, y + cardGap}) + 3*cardGap
	centres := make([]point, len(g.Nodes))
	for i, n := range g.Nodes {
		label := g.Label(i)
		centres[i] = point{margin + lanes[i]*laneWidth + laneWidth/2, y + markOffset}
		cards.add(`<path d="M%d %dH%d" stroke="%s" stroke-dasharray="1 3"/>`, centres[i].x, centres[i].y, left, faint)
		y += cards.card(point{left, y}, n, label) + cardGap
		for _, parent := range n.Parents {
			edges.edge(centres[parent], centres[i])
		}
		marks.mark(centres[i], n.Kind, label.Stamp != "")
	}
	width, height := left+cardWidth+margin, y-cardGap+margin
	var out canvas
	out.add(PictureMark+` xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="monospace" font-size="13" fill="%s">`, width, height, ink)
	out.add(`<title>%s</title>`, html.EscapeString(g.caption()[0]))
	out.add(`<rect width="%d" height="%d" fill="%s"/>`, width, height, paper)
	out.add(`%s<path fill="none" stroke="%s" stroke-width="1.5" d="%s"/>`, &cards, ink, &edges)
	out.add(`%s</svg>`, &marks)
	return out.Bytes()
}

// lanes keeps each node's lane free of other marks down to its last child, so that its edges can run there.
func (g *Graph) lanes() []int {
	lanes, lastChild := make([]int, len(g.Nodes)), make([]int, len(g.Nodes))
	for i, n := range g.Nodes {
		for _, parent := range n.Parents {
			lastChild[parent] = i
		}
	}
	var takenUntil []int
	for i := range g.Nodes {
		if lanes[i] = slices.IndexFunc(takenUntil, func(until int) bool { return until <= i }); lanes[i] < 0 {
			lanes[i], takenUntil = len(takenUntil), append(takenUntil, 0)
		}
		takenUntil[lanes[i]] = lastChild[i]
	}
	return lanes
}

// edge runs down the parent's lane, and bends over to the child just above it.
func (c *canvas) edge(from, to point) {
	const bend = 26
	c.add("M%d %dV%dC%[1]d %[4]d %[5]d %[3]d %[5]d %[6]d", from.x, from.y, to.y-bend, to.y-markRadius, to.x, to.y-markRadius/2)
}

func (c *canvas) card(corner point, n Node, label Label) (height int) {
	var words canvas
	height = 2*cardPadding + words.paragraphs(point{corner.x + cardPadding, corner.y + cardPadding},
		append([]string{fmt.Sprintf("%d %s", n.Sequence, label.Heading())}, label.Lines...))
	look := fmt.Sprintf(`fill="%s" stroke="%s"`, paper, faint)
	if label.Stamp != "" {
		look = fmt.Sprintf(`fill="%s" stroke="%s" stroke-width="3"`, alarmFill, alarm)
	}
	if n.partial() {
		look += ` stroke-dasharray="7 4"`
	}
	c.add(`<rect x="%d" y="%d" width="%d" height="%d" rx="3" %s/>`, corner.x, corner.y, cardWidth, height, look)
	c.Write(words.Bytes())
	return height
}

var markShapes = map[entry.Kind]string{
	entry.Manifest:  "m-8 -8h16v16h-16z",
	entry.Inference: "m-8 0a8 8 0 0 0 16 0a8 8 0 0 0 -16 0z",
	entry.Action:    "m0 -10l10 10l-10 10l-10 -10z",
	entry.TaskEnd:   "m-10 -8h20l-10 17z",
}

func (c *canvas) mark(at point, kind entry.Kind, stamped bool) {
	fill, stroke := paper, ink
	if stamped {
		fill, stroke = alarm, alarm
	}
	c.add(`<path d="M%d %d%s" fill="%s" stroke="%s" stroke-width="2"/>`, at.x, at.y, markShapes[kind], fill, stroke)
	if stamped {
		c.add(`<path d="M%d %dm-3.5 -3.5l7 7m0 -7l-7 7" stroke="%s" stroke-width="2"/>`, at.x, at.y, paper)
	}
}

func (c *canvas) legend(corner point) (height int) {
	at := point{corner.x + laneWidth/2, corner.y + lineHeight/2}
	for _, key := range []struct {
		kind    entry.Kind
		stamped bool
		words   string
	}{
		{entry.Manifest, false, "manifest"}, {entry.Inference, false, "inference"}, {entry.Action, false, "tool call"},
		{entry.TaskEnd, false, "end"}, {entry.Action, true, "denied, failed or flagged"},
	} {
		c.mark(at, key.kind, key.stamped)
		c.text(point{at.x + 2*markRadius, at.y + 4}, key.words, false)
		at.x += 8*len(key.words) + 6*markRadius
	}
	height = 2*lineHeight + cardGap/2
	c.text(point{corner.x, corner.y + height - 4}, "A line leads down from a node to those that began after it had finished.", false)
	return height
}
