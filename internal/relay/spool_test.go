package relay

import (
	"io"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/spool"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func someBatch() []byte {
	l, p := testkit.NewLog(1), testkit.NewProvider("provider.example", "chat.example")
	instance := p.Enrol(l, l.Add(p.Declaration(l), p.Key))
	return testkit.Sign(instance.Batch(l, 1, 0), instance.Key).Leaf
}

func (r *rig) attach() *Console {
	_, console, err := Attach(r.ctx, r.guest, bundleAt, 6, func() {})
	if err != nil {
		r.t.Fatal(err)
	}
	return console
}

func TestSpoolGoesOnWithTheNextRelay(t *testing.T) {
	r, folder, batch := newRig(t), spool.Folder(t.TempDir()), someBatch()
	holds := func(err error, want int) {
		t.Helper()
		if paths, _, _ := folder.List(); err != nil || len(paths) != want {
			t.Fatalf("got %v, and the files %q", err, paths)
		}
	}
	r.start(func(o *Options) { o.Spool, o.Drain = folder, 0 })
	console := r.attach()
	holds(console.Spool().Put(batch), 1)
	wantError(t, console.Spool().Put([]byte("no batch")), "see its output")
	r.awaitReport("takes only batches")

	r.stop()
	wantError(t, r.wait(), "has not stopped")
	r.start(func(o *Options) { o.Spool = folder })
	holds(console.Spool().Remove(batch), 0)

	console.Close()
	r.stop()
	holds(r.wait(), 0)
	if console.Spool().Put(batch) == nil {
		t.Error("the spool outlived its console")
	}
}

func TestRelayWithoutASpoolSaysSo(t *testing.T) {
	r := newRig(t)
	r.start(nil)
	console := r.attach()
	defer console.Close()
	wantError(t, console.Spool().Put(someBatch()), "see its output")
	r.awaitReport(`had no "spool"`)

	conn := r.dial(bundleAt)
	testkit.Must(conn.Write(appendSized([]byte(spoolLine+"+"), make([]byte, entry.MaxSize+1))[:len(spoolLine)+5]))
	if got := testkit.Must(io.ReadAll(conn)); len(got) > 0 {
		t.Errorf("a batch over the limit got %q", got)
	}
	r.awaitReport("over the limit of 65535")
}
