package bench

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/tessera"
	"github.com/transparency-dev/tessera/api"
	"github.com/transparency-dev/tessera/api/layout"
	"github.com/transparency-dev/tessera/storage/posix"
	"golang.org/x/sync/errgroup"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/keyfile"
)

// The baselines use none of Rollcall's code on the clock, so that a slow part of it cannot slow them too.

const (
	responseLeafSize = 250
	// httpClients keep two of Tessera's batches full, so that it never waits for one to age.
	httpClients = 2 * tessera.DefaultBatchMaxSize
)

// spread calls do for each number below n, on so many goroutines.
func spread(n, goroutines int, do func(i int) error) error {
	var next atomic.Int64
	var group errgroup.Group
	for range goroutines {
		group.Go(func() error {
			for i := int(next.Add(1) - 1); i < n; i = int(next.Add(1) - 1) {
				if err := do(i); err != nil {
					next.Store(int64(n))
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// withTessera lends a stock log without witnesses. Its adds are durable when they return, and not yet published.
func withTessera(ctx context.Context, dir string, use func(*tessera.Appender) (float64, error)) (float64, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	key, keyErr := keyfile.Generate("baseline.example")
	driver, driverErr := posix.New(ctx, posix.Config{Path: dir})
	if err := errors.Join(keyErr, driverErr); err != nil {
		return 0, err
	}
	appender, shutDown, _, err := tessera.NewAppender(ctx, driver, tessera.NewAppendOptions().WithCheckpointSigner(key.Signer).
		WithCheckpointInterval(100*time.Millisecond).WithBatching(tessera.DefaultBatchMaxSize, 50*time.Millisecond))
	if err != nil {
		return 0, err
	}
	rate, err := use(appender)
	return rate, errors.Join(err, shutDown(ctx))
}

// leafPerResponse is spared checking its leaves' signatures.
func leafPerResponse(ctx context.Context, dir string, responses int) (float64, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return 0, err
	}
	leaves := make([][]byte, responses)
	for i := range leaves {
		body := make([]byte, responseLeafSize-ed25519.SignatureSize, responseLeafSize)
		rand.Read(body)
		leaves[i] = append(body, ed25519.Sign(key, body)...)
	}
	return withTessera(ctx, dir, func(appender *tessera.Appender) (float64, error) {
		url, stop, err := listen(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var at tessera.Index
			leaf, err := io.ReadAll(r.Body)
			if err == nil {
				at, err = appender.Add(r.Context(), tessera.NewEntry(leaf))()
			}
			if err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
			fmt.Fprint(w, at.Index)
		}))
		if err != nil {
			return 0, err
		}
		defer stop()
		client := newClient()
		defer client.CloseIdleConnections()
		add := func(i int) error {
			_, _, err := post(ctx, client, url, leaves[i])
			return err
		}
		// The connections are made off the clock, as the guards' are.
		if err := spread(min(responses, httpClients), httpClients, add); err != nil {
			return 0, err
		}
		return perSecond(responses, func() error { return spread(responses, httpClients, add) })
	})
}

func bareEngine(ctx context.Context, dir string, batches signed) (float64, error) {
	return withTessera(ctx, dir, func(appender *tessera.Appender) (float64, error) {
		futures := make([]tessera.IndexFuture, len(batches.leaves))
		return perSecond(len(futures)*entry.MaxRecords, func() error {
			// Tessera blocks an add while it writes, so there are more goroutines than processors.
			err := spread(len(futures), httpClients, func(i int) error {
				if !checkBatch(batches.origin, batches.leaves[i]) {
					return errSignature
				}
				futures[i] = appender.Add(ctx, tessera.NewEntry(batches.leaves[i]))
				return nil
			})
			for i := 0; i < len(futures) && err == nil; i++ {
				_, err = futures[i]()
			}
			return err
		})
	})
}

var errSignature = errors.New("a batch's signature does not verify")

// These are from docs/formats.md, for an entry with one signer and no extension.
const (
	typeOffset    = 3
	keyOffset     = 9
	signatureSize = 2 + ed25519.SignatureSize
)

// checkBatch verifies a signature, and decodes nothing.
func checkBatch(origin string, leaf []byte) bool {
	h := sha256.New()
	h.Write(append(binary.BigEndian.AppendUint32([]byte("rollcall/entry/v1\n"), uint32(len(origin))), origin...))
	h.Write(leaf[:len(leaf)-signatureSize])
	return ed25519.Verify(leaf[keyOffset:][:ed25519.PublicKeySize], h.Sum([]byte("rollcall/signature/v1\n")), leaf[len(leaf)-ed25519.SignatureSize:])
}

// auditFloor reads every bundle, holds each leaf's hash against its tile, and checks the batches' signatures.
func auditFloor(dir, origin string, size uint64) error {
	bundles := int((size + layout.EntryBundleWidth - 1) / layout.EntryBundleWidth)
	return spread(bundles, runtime.GOMAXPROCS(0), func(n int) error {
		width := layout.PartialTileSize(0, uint64(n), size)
		data, dataErr := os.ReadFile(filepath.Join(dir, layout.EntriesPath(uint64(n), width)))
		hashes, hashesErr := os.ReadFile(filepath.Join(dir, layout.TilePath(0, uint64(n), width)))
		var bundle api.EntryBundle
		if err := errors.Join(dataErr, hashesErr, bundle.UnmarshalText(data)); err != nil {
			return err
		}
		for i, leaf := range bundle.Entries {
			if !bytes.HasPrefix(hashes[i*sha256.Size:], rfc6962.DefaultHasher.HashLeaf(leaf)) {
				return fmt.Errorf("bundle %d does not match its tile", n)
			}
			if entry.Type(leaf[typeOffset]) == entry.TypeBatch && !checkBatch(origin, leaf) {
				return errSignature
			}
		}
		return nil
	})
}
