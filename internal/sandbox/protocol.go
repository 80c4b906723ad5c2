package sandbox

import (
	"encoding/gob"
	"io"
	"os"
	"os/exec"
)

// A boundary is [Protected], with what this machine adds to it.
type boundary struct {
	Paths   []string // no tool may touch these
	Ports   []uint16
	Program string // the guard's, which no tool may change
	TempDir string // holds the private directories, so no tool may have all of it
}

// A plan goes from the guard to the warden, and on to the launcher. Messages are gobs, which leave bytes that are not
// UTF-8 as they are.
type plan struct {
	Command  Command // with no program, the launcher confines itself and exits
	Boundary boundary
	Home     string // set by the warden
}

// A report comes from the warden twice: when the tool has started, and when nothing is left of it.
type report struct {
	Failure string // the executor's own; no other report follows
	Group   int
	Result  Result
}

// planSender starts with an empty plan, while the warden is a spare, since a gob stream's first message is slow.
func planSender(w io.Writer) *gob.Encoder {
	e := gob.NewEncoder(w)
	_ = e.Encode(plan{}) // The next one fails too.
	return e
}

func receivePlan(r io.Reader) (p plan, err error) {
	d := gob.NewDecoder(r)
	if err = d.Decode(new(plan)); err == nil {
		err = d.Decode(&p)
	}
	return p, err
}

// A warden is the guard's end of a warden process, and of its tool's streams.
type warden struct {
	cmd                   *exec.Cmd
	orders                *os.File     // takes the plan; closing it stops the tool
	plans                 *gob.Encoder // writes to orders
	reports               *os.File
	stdin, stdout, stderr *os.File
}

// dismiss stops the tool, if there is one, and waits until the warden has cleaned up.
func (w *warden) dismiss() {
	closeAll(w.orders)
	_ = w.cmd.Wait() // The reports say more.
	closeAll(w.reports, w.stdin, w.stdout, w.stderr)
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		f.Close()
	}
}
