package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/log"
)

const (
	// maxUnconfirmed bounds the memory that a log which confirms nothing can use up.
	maxUnconfirmed  = 100_000
	confirmInterval = time.Second
	longestBackoff  = 10 * time.Minute
	parallelLookups = 8
)

// The codes of findings, besides [Equivocation], [SplitView], [Revoked] and [Unapproved]. The first two end if the
// record turns up.
const (
	// UnloggedReceipt means that the log, as witnessed after the policy's grace, has no record of a receipt.
	UnloggedReceipt Subject = "unlogged-receipt"
	// StaleLog means that the grace is over, and no log from after it could be read.
	StaleLog Subject = "stale-log"
	// Unreadable means that a file in the folder is damaged, or for another log.
	Unreadable Subject = "unreadable"
)

// A Finding is a receipt that did not become a proof as it should, or a log that showed two histories.
type Finding struct {
	Code Subject `json:"code"`
	// ID is the response's Rollcall-Id. It is empty for a finding about the log.
	ID     string `json:"id,omitempty"`
	Detail string `json:"detail"`
	// File holds the evidence.
	File string `json:"file"`
}

// A Standing is what a [Transport] has not confirmed.
type Standing struct {
	// Pending counts the receipts that have neither a proof nor a finding.
	Pending  int       `json:"pending"`
	Findings []Finding `json:"findings"`
}

// A keeper holds each receipt from before its response is released until it has become a proof.
type keeper struct {
	log    *logView
	folder folder
	logger *slog.Logger
	now    func() time.Time

	mu          sync.Mutex
	unconfirmed map[string]*keptReceipt
	// twoFaced maps an instance that has contradicted itself or the log to the receipt that shows it.
	twoFaced map[entry.Hash]string
}

// A keptReceipt is one file of the folder. Its finding and next change under keeper.mu.
type keptReceipt struct {
	id       string
	receipt  *entry.Receipt // nil if the file is unreadable
	received time.Time
	code     Subject
	detail   string
	next     time.Time
	// inherited is set while the finding is an earlier run's, whose policy may have been another.
	inherited bool

	asking lock
	proved bool // held by asking
}

func (r *keptReceipt) isFinal() bool {
	if r.inherited && (r.code == Unapproved || r.code == Revoked) {
		return false
	}
	return r.code != "" && r.code != UnloggedReceipt && r.code != StaleLog
}

func newKeeper(v *logView, f folder, logger *slog.Logger, now func() time.Time) (*keeper, error) {
	k := &keeper{log: v, folder: f, logger: logger, now: now, unconfirmed: map[string]*keptReceipt{}, twoFaced: map[entry.Hash]string{}}
	left, err := f.load()
	for _, r := range left {
		k.unconfirmed[r.id] = r
		k.setFinding(r, r.code, r.detail)
		r.inherited = true
	}
	return k, err
}

func (k *keeper) setFinding(r *keptReceipt, code Subject, detail string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if r.code, r.detail, r.inherited = code, detail, false; code == "" {
		return
	}
	if code == Equivocation || code == SplitView {
		k.twoFaced[r.receipt.Instance] = r.id
	}
	k.logger.Error("finding", "code", code, "detail", detail, "file", k.folder.receiptFile(r.id))
}

func (k *keeper) room() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.unconfirmed) >= maxUnconfirmed {
		return fmt.Errorf("%d receipts have no proof, which is the limit", maxUnconfirmed)
	}
	return nil
}

func (k *keeper) trusts(instance entry.Hash) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if id, ok := k.twoFaced[instance]; ok {
		return failed(Unapproved, "instance %s has signed what the log contradicts; see receipt %s", instance.Short(), id)
	}
	return nil
}

// keep returns once the receipt is durable.
func (k *keeper) keep(id string, receipt *entry.Receipt) (*keptReceipt, error) {
	r := &keptReceipt{id: id, receipt: receipt, received: k.now(), asking: newLock()}
	if err := k.folder.add(r); err != nil {
		return nil, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.unconfirmed[id] = r
	return r, nil
}

// await returns nil once the receipt's proof is durable.
func (k *keeper) await(ctx context.Context, r *keptReceipt) error {
	return persist(ctx, func() (bool, error) {
		err := k.ask(ctx, r, false, nil)
		return err != nil && !isVerdict(err), err
	})
}

// pass asks for the receipts whose turn it is, or for all.
func (k *keeper) pass(ctx context.Context, all bool) {
	var wg sync.WaitGroup
	// Once the log is found unreachable, the other receipts need not each wait to learn it.
	var outage atomic.Pointer[error]
	slots := make(chan struct{}, parallelLookups)
	for _, r := range k.due(all) {
		if slots <- struct{}{}; ctx.Err() != nil {
			break
		}
		wg.Go(func() {
			if err := k.ask(ctx, r, all, outage.Load()); errors.Is(err, log.ErrUnreachable) {
				outage.Store(&err)
			}
			<-slots
		})
	}
	wg.Wait()
}

// due puts the newest first, so that old receipts which never reach the log hold up no others.
func (k *keeper) due(all bool) (due []*keptReceipt) {
	k.mu.Lock()
	defer k.mu.Unlock()
	now := k.now()
	for _, r := range k.unconfirmed {
		if !r.isFinal() && (all || !now.Before(r.next)) {
			r.next = now.Add(min(now.Sub(r.received)/4, longestBackoff))
			due = append(due, r)
		}
	}
	slices.SortFunc(due, func(a, b *keptReceipt) int { return b.received.Compare(a.received) })
	return due
}

// ask tries once to turn a receipt into a proof, unless an outage is known, and notes what stands in the way.
// For an overdue receipt it searches the tiles before the first finding and, if told to, again.
func (k *keeper) ask(ctx context.Context, r *keptReceipt, again bool, outage *error) (err error) {
	if err := r.asking.acquire(ctx); err != nil {
		return err
	}
	defer r.asking.release()
	if r.proved {
		return nil
	} else if r.isFinal() {
		return &Error{r.code, errors.New(r.detail)}
	}
	deadline := r.received.Add(k.log.policy.Grace)
	overdue := k.now().After(deadline)
	var proof *entry.Proof
	if outage != nil {
		err = *outage
	} else {
		proof, err = k.log.prove(ctx, r.receipt, overdue && (again || r.code != UnloggedReceipt))
	}
	absent, isAbsent := errors.AsType[absence](err)
	switch verdict, _ := errors.AsType[*Error](err); {
	case err == nil:
		return k.confirm(r, proof)
	case isVerdict(err):
		k.note(r, verdict.Subject, verdict.Err.Error(), proof)
	case ctx.Err() != nil || !overdue || r.code == UnloggedReceipt:
	case isAbsent && absent.checkpoint.Time.After(deadline):
		k.note(r, UnloggedReceipt, fmt.Sprintf("ticket %d of instance %s was answered at %s, and %v",
			r.receipt.Record.Ticket, r.receipt.Instance.Short(), stamp(r.received), absent), nil)
	case r.code == "":
		k.note(r, StaleLog, fmt.Sprintf("the record was due by %s, and no log from after that could be checked: %v", stamp(deadline), err), nil)
	}
	return err
}

func (k *keeper) confirm(r *keptReceipt, proof *entry.Proof) error {
	if err := k.folder.confirm(r.id, proof); err != nil {
		k.logger.Error("cannot save a proof", "error", err)
		return err
	}
	if r.proved = true; r.code != "" {
		k.logger.Info("a receipt has its proof after all", "was", r.code, "proof", k.folder.proofFile(r.id))
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.unconfirmed, r.id)
	return nil
}

func (k *keeper) note(r *keptReceipt, code Subject, detail string, evidence *entry.Proof) {
	k.setFinding(r, code, detail)
	if err := k.folder.update(r, evidence); err != nil {
		k.logger.Error("cannot save a finding; the next run will look for it again", "error", err)
	}
}

func (k *keeper) standing() Standing {
	s := Standing{Findings: []Finding{}}
	if fork := k.log.fork.Load(); fork != nil {
		s.Findings = append(s.Findings, Finding{Code: SplitView, Detail: fork.Err.Error(), File: k.folder.forkFile()})
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	oldestFirst := func(a, b *keptReceipt) int { return cmp.Or(a.received.Compare(b.received), cmp.Compare(a.id, b.id)) }
	for _, r := range slices.SortedFunc(maps.Values(k.unconfirmed), oldestFirst) {
		if r.code == "" {
			s.Pending++
		} else {
			s.Findings = append(s.Findings, Finding{r.code, r.id, r.detail, k.folder.receiptFile(r.id)})
		}
	}
	return s
}
