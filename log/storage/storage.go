// Package storage says what a log needs of the place where it is kept. Package server has a folder built in.
// Packages mysqls3 and trillian are back ends that several front ends can share.
package storage

import (
	"context"
	"io"

	"github.com/rollcall-log/rollcall/log"
)

// A Backend holds a log's leaves, tiles and checkpoints. It has no key, and knows nothing of witnesses.
//
// An error that wraps [log.ErrUnreachable] is temporary, and the call is made again. Any other stops the log.
// No error may hold a secret. Append and Drain have one caller at a time, and the rest may run beside anything.
type Backend interface {
	// Source reads tiles, bundles, and the files that Update stored. A read sees every write that has returned,
	// whichever front end made it.
	log.Source
	// Open is like ReadFile, for a tile or a bundle that is sent on to a reader.
	Open(ctx context.Context, path string) (file io.ReadCloser, size int64, err error)
	// Size returns how many leaves are durable and have their tiles.
	Size(ctx context.Context) (uint64, error)
	// Append returns nil once the leaves, of at most 65,535 bytes each, are durable. On shared storage they get
	// their tiles later. With an error it returns those that may or may not be stored.
	Append(ctx context.Context, leaves [][]byte) (unsure [][]byte, err error)
	// Drain waits until Size counts the leaves that were appended here.
	Drain(ctx context.Context) error
	// Update durably replaces a small file with what change makes of it, unless that is nil. A missing file is nil
	// too. If another front end gets in between, change is called again with what that one wrote.
	Update(ctx context.Context, path string, change func(old []byte) ([]byte, error)) error
	// Close releases the storage. It loses nothing that is durable.
	Close() error
}
