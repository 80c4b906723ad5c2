package engine

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/transparency-dev/tessera"
	"k8s.io/klog/v2"
)

const (
	// never outlasts the age of any checkpoint, which is what Tessera compares it with.
	never = 250 * 365 * 24 * time.Hour
	// collectEvery paces the removal of partial files. One run clears those of 100 bundles.
	collectEvery = 5 * time.Second
)

// Options keep Tessera from writing checkpoints, and have it take up to so many leaves at once.
func Options(batch uint) *tessera.AppendOptions {
	return tessera.NewAppendOptions().
		WithCheckpointSigner(noSigner{}).
		WithCheckpointInterval(never).
		WithCheckpointRepublishInterval(0).
		WithGarbageCollectionInterval(collectEvery).
		WithBatching(batch, time.Millisecond) // Add is handed whole batches.
}

// noSigner stands where Tessera requires a key.
type noSigner struct{}

func (noSigner) Name() string    { return "none" }
func (noSigner) KeyHash() uint32 { return 0 }
func (noSigner) Sign([]byte) ([]byte, error) {
	return nil, errors.New("the back end signs no checkpoints")
}

// Add waits until Tessera has answered for every leaf. It returns the size that covers those that were stored, and
// with the first error, the others.
func Add(ctx context.Context, appender *tessera.Appender, leaves [][]byte) (size uint64, unsure [][]byte, failure error) {
	entries := make([]*tessera.Entry, len(leaves))
	for i, leaf := range leaves {
		entries[i] = tessera.NewEntry(leaf) // This hashes, and is too slow to do while the batch ages.
	}
	futures := make([]tessera.IndexFuture, len(entries))
	for i, e := range entries {
		futures[i] = appender.Add(ctx, e)
	}
	for i, future := range futures {
		if at, err := future(); err == nil {
			size = max(size, at.Index+1)
		} else if unsure = append(unsure, leaves[i]); failure == nil {
			failure = err
		}
	}
	return size, unsure, failure
}

// Silence takes over klog's global logger, through which Tessera and Trillian's client report. That is not cleared of
// secrets, and whatever stops a write also comes back as an error.
var Silence = sync.OnceFunc(func() { klog.SetSlogLogger(slog.New(listener{slog.DiscardHandler})) })

var integrationFailure atomic.Pointer[string]

// IntegrationFailure returns why Tessera last failed to write tiles in the background, or "". It says so nowhere else.
func IntegrationFailure() string {
	if reason := integrationFailure.Load(); reason != nil {
		return *reason
	}
	return ""
}

type listener struct{ slog.Handler }

func (listener) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelError }

func (listener) Handle(_ context.Context, r slog.Record) error {
	if reason, ok := strings.CutPrefix(r.Message, "integrateEntries: "); ok {
		integrationFailure.Store(&reason)
	}
	return nil
}
