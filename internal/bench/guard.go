package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/sleep"
	"github.com/rollcall-log/rollcall/verify"
)

const (
	chatPath = "/v1/chat/completions"
	// One response in proofEvery is followed to its proof, by asking each proofPoll. Asking for all would take more
	// of the machine than serving them.
	proofEvery = 10
	proofPoll  = 50 * time.Millisecond
	// proofPatience ends a run whose log has stopped.
	proofPatience = time.Minute
)

var (
	prose   = strings.Repeat("The committee will publish its findings once every member has signed. ", 28)
	request = []byte(`{"model":"upstream","messages":[{"role":"user","content":"` + prose + `"}]}`)
	reply   = []byte(`{"id":"1","object":"chat.completion","model":"upstream","choices":[{"index":0,"finish_reason":"stop",` +
		`"message":{"role":"assistant","content":"` + prose + `"}}]}`)
)

func instantModel(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // The client sees any failure.
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(reply)
}

// A front is a real guard with its log, and a plain reverse proxy, before one model.
type front struct {
	*local.System
	guardURL, proxyURL string
	client             *http.Client
}

func withFront(ctx context.Context, dir string, model http.HandlerFunc, d local.Deployment, use func(*front) error) (err error) {
	upstream, stopModel, err := listen(model)
	if err != nil {
		return err
	}
	f := &front{client: newClient()}
	defer stopModel()
	defer f.client.CloseIdleConnections()
	target := &url.URL{Scheme: "http", Host: strings.TrimPrefix(upstream, "http://")}
	proxyURL, stopProxy, err := listen(&httputil.ReverseProxy{Transport: f.client.Transport, Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }})
	if err != nil {
		return err
	}
	defer stopProxy()
	if f.System, err = local.Start(ctx, options(dir)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	d.Upstream = upstream
	declared, err := f.Declare(ctx, d)
	if err != nil {
		return err
	}
	g, err := f.StartGuard(declared, local.Host{})
	if err != nil {
		return err
	}
	if err := g.Enrolled(ctx); err != nil {
		return err
	}
	f.guardURL, f.proxyURL = g.URL+chatPath, proxyURL+chatPath
	return use(f)
}

func (r *run) guard(ctx context.Context) error {
	return withFront(ctx, filepath.Join(r.dir, "guarded"), instantModel, deployment(), func(f *front) error {
		for n := range r.Rounds {
			r.progress(fmt.Sprintf("guard and proofs, round %d of %d", n+1, r.Rounds))
			if err := r.addedTime(ctx, f); err != nil {
				return fmt.Errorf("guard_added_ms: %w", err)
			}
			if err := r.proofs(ctx, f); err != nil {
				return fmt.Errorf("proof_p99_ms: %w", err)
			}
		}
		return nil
	})
}

func (r *run) addedTime(ctx context.Context, f *front) error {
	runtime.GC()
	times := map[string][]float64{}
	for range r.Requests {
		for _, url := range []string{f.guardURL, f.proxyURL} {
			start := time.Now()
			if _, _, err := post(ctx, f.client, url, request); err != nil {
				return err
			}
			times[url] = append(times[url], milliseconds(time.Since(start)))
		}
	}
	r.note("plain_proxy_ms", median(times[f.proxyURL]))
	r.note("guard_added_ms", median(times[f.guardURL])-median(times[f.proxyURL]))
	return nil
}

// A proved exchange has the time from its response to its proof.
type proved struct {
	proof    *entry.Proof
	response []byte
	wait     time.Duration
}

// proofs sends each request at its moment, whether or not earlier ones have been answered.
func (r *run) proofs(parent context.Context, f *front) error {
	total := int(r.Traffic.Seconds() * float64(r.Rate))
	followed, answered := make([]proved, (total+proofEvery-1)/proofEvery), make([]time.Time, total)
	group, ctx := errgroup.WithContext(parent)
	start := time.Now()
	for i := 0; i < total && ctx.Err() == nil; i++ {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / time.Duration(r.Rate))))
		group.Go(func() error {
			body, header, err := post(ctx, f.client, f.guardURL, request)
			if answered[i] = time.Now(); err != nil || i%proofEvery != 0 {
				return err
			}
			proof, err := f.awaitProof(ctx, header.Get(verify.ReceiptHeader))
			followed[i/proofEvery] = proved{proof, body, time.Since(answered[i])}
			return err
		})
	}
	if err := cmp.Or(group.Wait(), parent.Err()); err != nil {
		return err
	}
	r.note("proof_requests_per_second", float64(total)/slices.MaxFunc(answered, time.Time.Compare).Sub(start).Seconds())
	var waits, firsts, checks []float64
	for _, p := range followed {
		// The first check judges the enrolment, and the second finds that done.
		checker := verify.NewChecker(f.Policy)
		for _, times := range []*[]float64{&firsts, &checks} {
			took, err := p.check(checker)
			if err != nil {
				return err
			}
			*times = append(*times, milliseconds(took))
		}
		waits = append(waits, milliseconds(p.wait))
	}
	slices.Sort(waits)
	r.note("proof_median_ms", median(waits))
	r.note("proof_p99_ms", waits[len(waits)*99/100])
	r.note("verify_with_enrolment_ms", median(firsts))
	r.note("verify_ms", median(checks))
	return nil
}

func (f *front) awaitProof(ctx context.Context, header string) (*entry.Proof, error) {
	ctx, cancel := context.WithTimeout(ctx, proofPatience)
	defer cancel()
	receipt, err := verify.ReadReceipt([]byte(header))
	if err != nil {
		return nil, err
	}
	for sleep.For(ctx, proofPoll) {
		if proof, err := verify.Fetch(ctx, f.Policy, f.LogURL, receipt); !errors.Is(err, verify.ErrPending) {
			return proof, err
		}
	}
	return nil, ctx.Err()
}

// check times parsing a proof's file, and checking it with both bodies.
func (p proved) check(checker *verify.Checker) (time.Duration, error) {
	file, err := p.proof.Marshal()
	if err != nil {
		return 0, err
	}
	start := time.Now()
	proof, err := entry.ParseProof(file)
	if err == nil {
		_, err = checker.Check(proof, verify.Bodies{Request: request, Response: p.response})
	}
	return time.Since(start), err
}
