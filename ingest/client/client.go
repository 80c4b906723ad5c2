// Package client submits single entries to a log's ingest service. It pulls in no storage engine.
package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/sleep"
	"github.com/rollcall-log/rollcall/log"
	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

const (
	firstRetry = 25 * time.Millisecond
	lastRetry  = time.Second
	// maxAnswerSize has room for the largest checkpoint and path.
	maxAnswerSize = 256 << 10
)

// A Client is safe for concurrent use.
type Client struct{ ingest pb.IngestServiceClient }

// New returns a client that uses conn, which the caller closes.
func New(conn grpc.ClientConnInterface) *Client { return &Client{pb.NewIngestServiceClient(conn)} }

// Submit sends an entry and waits until the log says that it is under a cosigned checkpoint. The result is not
// verified: the caller opens its checkpoint under a policy, and checks the path.
//
// While the log is unavailable or the connection is broken, Submit tries again. When ctx ends, the error wraps
// [log.ErrUnreachable], and the entry may or may not be logged. A refusal is a [*RefusedError].
func (c *Client) Submit(ctx context.Context, leaf []byte) (*entry.Inclusion, error) {
	if len(leaf) > entry.MaxSize {
		return nil, fmt.Errorf("the entry has %d bytes, over the limit of %d", len(leaf), entry.MaxSize)
	}
	cause, accepted := errors.New("it gave no proof of inclusion"), false
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		inclusion, err := c.submitOnce(ctx, leaf, &accepted)
		if !transient(err) {
			return inclusion, quoted(err)
		}
		if code := status.Code(err); code != codes.Canceled && code != codes.DeadlineExceeded {
			cause = fmt.Errorf("%.500q", describe(err))
		}
		if !sleep.For(ctx, pause) {
			if accepted {
				return nil, unwitnessedError{ctx.Err()}
			}
			return nil, fmt.Errorf("%w: %w (%w)", log.ErrUnreachable, cause, ctx.Err())
		}
	}
}

func (c *Client) submitOnce(ctx context.Context, leaf []byte, accepted *bool) (*entry.Inclusion, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.ingest.Submit(ctx, grpc.MaxCallRecvMsgSize(maxAnswerSize))
	if err != nil {
		return nil, err
	}
	// When Send gives io.EOF, Recv has the reason.
	if err := stream.Send(&pb.SubmitRequest{Entry: leaf}); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if err := stream.CloseSend(); err != nil {
		return nil, err
	}
	for {
		answer, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil, status.Error(codes.Unavailable, "the stream ended without a proof of inclusion")
		} else if err != nil {
			return nil, err
		}
		*accepted = *accepted || answer.GetAccepted() != nil
		if refused := answer.GetRefused(); refused != nil {
			return nil, &RefusedError{Reason: refused.GetReason(), Message: refused.GetMessage()}
		}
		if included := answer.GetIncluded(); included != nil {
			path, err := entry.ParsePath(included.GetPath())
			if err != nil {
				return nil, fmt.Errorf("%w: %w", ErrFalseProof, err)
			}
			return &entry.Inclusion{Leaf: leaf, Index: included.GetIndex(), Path: path, Checkpoint: included.GetCheckpoint()}, nil
		}
	}
}
