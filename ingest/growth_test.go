package ingest

import (
	"bytes"
	"fmt"
	"net/http"
	"testing"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestProofsAreOfOneTreeWhileTheLogGrows(t *testing.T) {
	w := readyWorld(t)
	_, enrolled := w.enrol()
	w.submit(sign(batch(enrolled.ID, 0, 0), instanceKey))
	stop, stopped := make(chan struct{}), make(chan struct{})
	defer func() { close(stop); <-stopped }()
	go func() {
		defer close(stopped)
		for n := uint64(0); w.log.Add(w.ctx, numbered(n).Leaf)() == nil; n++ {
			select {
			case <-stop:
				return
			default:
			}
		}
	}()
	for sizes := map[uint64]bool{}; len(sizes) < 20; w.check(w.ctx.Err()) {
		proof := testkit.Must(entry.ParseProof(w.get(fmt.Sprintf("/proof/%v/0", enrolled.ID), http.StatusOK, "application/json")))
		for _, part := range []*entry.Inclusion{proof.Batch, proof.Enrolment, proof.Declaration} {
			if w.verify(part); !bytes.Equal(part.Checkpoint, proof.Batch.Checkpoint) {
				t.Fatalf("one proof has the checkpoints %q and %q", part.Checkpoint, proof.Batch.Checkpoint)
			}
		}
		sizes[testkit.Must(w.policy.Open(proof.Batch.Checkpoint)).Size] = true
	}
}

func TestIngestRestartsAtSizeZeroAndAtATilesEdge(t *testing.T) {
	w := newWorld(t)
	for _, size := range []uint64{0, 0, 1, 256, 257} {
		w.restart(nil)
		var waits []func() error
		for n := w.log.Size(); n < size; n++ {
			f, refused := w.service.admit(w.ctx, numbered(n).Leaf)
			if refused != nil {
				t.Fatal(refused)
			}
			waits = append(waits, f.awaitDurable)
		}
		for _, wait := range waits {
			w.check(wait())
		}
		w.restart(nil)
		if size > 0 && (w.submit(numbered(0)) != 0 || w.submit(numbered(size-1)) >= size) {
			t.Errorf("at size %d an entry was not found again", size)
		}
		w.wantSize(size)
	}
}
