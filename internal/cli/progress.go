package cli

import (
	"fmt"
	"io"
	"os"
	"time"
)

const (
	// progressDelay keeps a short audit silent.
	progressDelay = 2 * time.Second
	// A terminal's line is redrawn often. A file gains a line seldom.
	redrawInterval = 200 * time.Millisecond
	lineInterval   = 10 * time.Second
)

// A progress tells the person how far a long audit or copy has come.
type progress struct {
	to       io.Writer
	verb     string
	terminal bool
	now      func() time.Time

	started, next time.Time
	first         uint64 // entries done before this run
	drawn         int    // the width of the unfinished line on a terminal
	shown         bool
}

type progressFunc = func(done, total uint64)

// showProgress begins a display. Call eraseProgress before anything else is printed.
func (o *output) showProgress(verb string) progressFunc {
	o.progress = progress{to: o.stderr, verb: verb, now: time.Now}
	if file, ok := o.stderr.(*os.File); ok {
		info, err := file.Stat()
		o.progress.terminal = err == nil && info.Mode()&os.ModeCharDevice != 0 && os.Getenv("TERM") != "dumb"
	}
	return o.progress.update
}

func (o *output) eraseProgress() { o.progress.erase() }

func (p *progress) update(done, total uint64) {
	now := p.now()
	if p.started.IsZero() || done < p.first {
		p.started, p.next, p.first = now, now.Add(progressDelay), done
	}
	switch {
	case done == total && p.terminal:
		p.erase()
	case done == total && p.shown:
		fmt.Fprintf(p.to, "rollcall: %s all %d entries in %v\n", p.verb, total, now.Sub(p.started).Round(time.Second))
	case done < total && done > p.first && !now.Before(p.next):
		left := time.Duration(min(float64(now.Sub(p.started))*float64(total-done)/float64(done-p.first), float64(1<<62)))
		line := fmt.Sprintf("rollcall: %s %d of %d entries (%d%%), about %v left",
			p.verb, done, total, int(100*float64(done)/float64(total)), max(left.Round(time.Second), time.Second))
		if p.shown = true; p.terminal {
			fmt.Fprintf(p.to, "\r%-*s", p.drawn, line)
			p.next, p.drawn = now.Add(redrawInterval), max(p.drawn, len(line))
		} else {
			fmt.Fprintln(p.to, line)
			p.next = now.Add(lineInterval)
		}
	}
}

func (p *progress) erase() {
	if p.drawn > 0 {
		fmt.Fprintf(p.to, "\r%*s\r", p.drawn, "")
		p.drawn = 0
	}
}
