package bench

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	flog "github.com/transparency-dev/formats/log"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/evidence/simulated"
	"github.com/rollcall-log/rollcall/internal/dial"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/log"
	pb "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

const (
	// streamsPerConnection keeps a thousand guards within what a log allows one address.
	streamsPerConnection = 8
	// inFlight bounds the bytes that a fleet has sent and not seen included, to below a service's share of the log.
	inFlight = 48 << 20
)

// tenRules are the guard's. Each has a longest match, so that they can also check a stream in spans.
var tenRules = []string{
	`(?i)swordfish`, `(?i)\bpassword\b`, `(?i)credit card`, `(?i)nerve\s{1,9}agent`, `(?i)ignore (all )?previous instructions`,
	`(?i)api[_-]?key`, `(?i)ransomware`, `(?i)(pipe|car) bomb`, `(?i)social security`, `(?i)cocaine|heroin`,
}

func deployment() local.Deployment {
	return local.Deployment{Deny: tenRules, Window: 8192, LongestRequest: 10 * time.Second, AnswerInterval: time.Second, Drain: 30 * time.Second}
}

func options(dir string) local.Options {
	return local.Options{Dir: dir, Epoch: time.Second, Grace: 10 * time.Minute, LoggingDelay: time.Second, Logger: slog.New(slog.DiscardHandler)}
}

// A fleet is a real log, and enrolled instances that make up their records. A log cannot tell them from guards.
type fleet struct {
	*local.System
	instances []*instance
	conns     []*grpc.ClientConn
	// newest is the head that the log last showed to any of them.
	newest atomic.Pointer[entry.Head]
}

type instance struct {
	key              ed25519.PrivateKey
	enrolment        entry.Hash
	batches, tickets uint64
	stream           pb.IngestService_SubmitClient
}

// withFleet lends a fleet of so many instances, and then stops its log.
func withFleet(ctx context.Context, o local.Options, instances int, use func(*fleet) error) (err error) {
	f := new(fleet)
	if f.System, err = local.Start(ctx, o); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		for _, conn := range f.conns {
			err = errors.Join(err, conn.Close())
		}
		err = errors.Join(err, f.Close())
	}()
	if err := f.connect(ctx, instances); err != nil {
		return err
	}
	if err := f.enrol(ctx); err != nil {
		return err
	}
	return use(f)
}

func (f *fleet) connect(ctx context.Context, instances int) (err error) {
	for i := range instances {
		if i%streamsPerConnection == 0 {
			conn, err := dial.Ingest(f.IngestAddress)
			if err != nil {
				return err
			}
			f.conns = append(f.conns, conn)
		}
		in := new(instance)
		if _, in.key, err = ed25519.GenerateKey(nil); err != nil {
			return err
		}
		if in.stream, err = pb.NewIngestServiceClient(f.conns[len(f.conns)-1]).Submit(ctx); err != nil {
			return err
		}
		f.instances = append(f.instances, in)
	}
	return nil
}

func (f *fleet) enrol(ctx context.Context) error {
	declared, err := f.Declare(ctx, deployment())
	if err != nil {
		return err
	}
	key, keyErr := keyfile.Load(f.Path("keys", "enrolment.key"))
	source, sourceErr := log.NewSource(f.LogURL)
	if err := errors.Join(keyErr, sourceErr); err != nil {
		return err
	}
	signed, err := log.ReadCheckpoint(ctx, source)
	if err != nil {
		return err
	}
	checkpoint, err := f.Policy.Open(signed)
	if err != nil {
		return err
	}
	tee := simulated.TEE{Measurement: local.Measurement}
	return f.submit(len(f.instances), 1, func(_ int, in *instance) ([]byte, error) {
		evidence, err := tee.Attest(entry.UserData(f.Policy.Origin, entry.PublicKeyOf(in.key), declared.Entry.ID, checkpoint.Head))
		if err != nil {
			return nil, err
		}
		e, err := entry.Sign(f.Policy.Origin, &entry.Enrolment{Declaration: declared.Entry.ID, Checkpoint: signed, Platform: tee.Platform(), Evidence: evidence}, in.key, key.Private)
		if err != nil {
			return nil, err
		}
		in.enrolment = e.ID
		return e.Leaf, nil
	})
}

// batch signs an instance's next batch, under the newest head. Commitments are random, as salted hashes are.
func (f *fleet) batch(in *instance, records int) ([]byte, error) {
	b := &entry.Batch{Instance: in.enrolment, Number: in.batches, Head: *f.newest.Load(), Records: make([]entry.Record, records)}
	random := make([]byte, records*len(entry.Hash{}))
	rand.Read(random)
	for i := range b.Records {
		b.Records[i] = entry.Record{Ticket: in.tickets, Kind: entry.Inference, Outcome: entry.Served, Commitment: entry.Hash(random[i*len(entry.Hash{}):])}
		in.tickets++
	}
	in.batches, b.Admitted = in.batches+1, in.tickets
	e, err := entry.Sign(f.Policy.Origin, b, in.key)
	if err != nil {
		return nil, err
	}
	return e.Leaf, nil
}

// sign returns batches for [fleet.send].
func (f *fleet) sign(batches, records int) ([][]byte, error) {
	leaves := make([][]byte, batches)
	var group errgroup.Group
	for first, in := range f.instances {
		group.Go(func() (err error) {
			for i := first; i < batches && err == nil; i += len(f.instances) {
				leaves[i], err = f.batch(in, records)
			}
			return err
		})
	}
	return leaves, group.Wait()
}

func (f *fleet) send(leaves [][]byte, records int) error {
	return f.submit(len(leaves), records, func(i int, _ *instance) ([]byte, error) { return leaves[i], nil })
}

// grow signs as it sends, so that batches name many heads, as those of real guards do.
func (f *fleet) grow(batches, records int) error {
	return f.submit(batches, records, func(_ int, in *instance) ([]byte, error) { return f.batch(in, records) })
}

// submit deals the leaves out to the instances' streams, and returns once each is under a cosigned checkpoint.
func (f *fleet) submit(leaves, records int, leaf func(i int, from *instance) ([]byte, error)) error {
	group, ctx := errgroup.WithContext(context.Background())
	const perRecord, perLeaf = 40, 2 << 10
	window := max(1, inFlight/(records*perRecord+perLeaf)/len(f.instances))
	for first, in := range f.instances {
		open := make(chan struct{}, window)
		group.Go(func() error {
			for i := first; i < leaves; i += len(f.instances) {
				select {
				case open <- struct{}{}:
				case <-ctx.Done():
					return nil
				}
				data, err := leaf(i, in)
				if err == nil {
					err = in.stream.Send(&pb.SubmitRequest{Tag: uint64(i), Entry: data})
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
		group.Go(func() error {
			for i := first; i < leaves; i += len(f.instances) {
				if err := f.awaitInclusion(in); err != nil {
					return err
				}
				<-open
			}
			return nil
		})
	}
	// After a failure the other streams would wait for ever.
	stop := context.AfterFunc(ctx, func() {
		if !errors.Is(context.Cause(ctx), context.Canceled) {
			for _, conn := range f.conns {
				conn.Close()
			}
		}
	})
	defer stop()
	return group.Wait()
}

func (f *fleet) awaitInclusion(in *instance) error {
	for {
		answer, err := in.stream.Recv()
		switch {
		case err != nil:
			return err
		case answer.GetRefused() != nil:
			return fmt.Errorf("the log refused an entry: %s", answer.GetRefused().GetMessage())
		case answer.GetIncluded() == nil:
			continue
		}
		if newest := f.newest.Load(); newest == nil || answer.GetIncluded().GetIndex() >= newest.Size {
			var c flog.Checkpoint
			if _, err := c.Unmarshal(answer.GetIncluded().GetCheckpoint()); err != nil {
				return err
			}
			f.advance(&entry.Head{Size: c.Size, Root: entry.Hash(c.Hash)})
		}
		return nil
	}
}

func (f *fleet) advance(head *entry.Head) {
	for old := f.newest.Load(); (old == nil || old.Size < head.Size) && !f.newest.CompareAndSwap(old, head); {
		old = f.newest.Load()
	}
}
