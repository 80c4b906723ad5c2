//go:build services

package e2e

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/demo"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/local"
	"github.com/rollcall-log/rollcall/internal/serve"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/services"
	"github.com/rollcall-log/rollcall/log/storage"
	"github.com/rollcall-log/rollcall/policy"
)

// An engine is the running programs under one kind of shared storage.
type engine struct {
	empty    func() serve.Storage
	database *services.Process
}

var engines = map[string]func(*testing.T) engine{
	"MySQL and S3": func(t *testing.T) engine {
		db, s3 := services.StartMariaDB(t), services.StartMinIO(t)
		return engine{func() serve.Storage { return serve.Storage{MySQLS3: new(services.NewMySQLS3(db, s3))} }, db.Process}
	},
	"Trillian": func(t *testing.T) engine {
		s := services.StartTrillian(t)
		return engine{func() serve.Storage { return serve.Storage{Trillian: new(s.NewStorage(""))} }, s.Database.Process}
	},
}

func TestServiceStoriesEndAlikeOnEveryBackEnd(t *testing.T) {
	t.Parallel()
	places := map[string]func() serve.Storage{"a folder": func() serve.Storage { return serve.Storage{} }}
	for name, start := range engines {
		places[name] = start(t).empty
	}
	for story, want := range map[string]string{"honest": "complete", "drop-batch": "unaccounted gap"} {
		scenario := demo.Scenarios[slices.IndexFunc(demo.Scenarios, func(s demo.Scenario) bool { return s.Name == story })]
		for name, empty := range places {
			place := empty()
			t.Run(story+" on "+name, func(t *testing.T) {
				t.Parallel()
				dir := t.TempDir()
				played, err := scenario.PlayOn(t.Context(), dir, place)
				check(t, err)
				// The story itself holds the records against the receipts, and the gap against the hidden batch.
				got := string(played.Verdict)
				for _, f := range played.Findings {
					got += " " + string(f.Code)
				}
				if got != want || !played.AsExpected {
					t.Fatalf("got %q, want %q: %s", got, want, played.Problem)
				}
				if place.MySQLS3 == nil {
					return
				}
				// No front end is running any more.
				fromBucket := decode[report](audit(t, dir+"/policy.yaml", "--json", "--log", services.BucketURL(*place.MySQLS3)))
				if fromBucket.summary() != want || fromBucket.Records != int(played.Records) || fromBucket.Unaccounted != int(played.Unaccounted) {
					t.Errorf("the bucket gives %+v, and the front end gave %d records and %d unaccounted", fromBucket, played.Records, played.Unaccounted)
				}
			})
		}
	}
}

// A frontEnd is a "rollcall serve" that comes back on the same addresses.
type frontEnd struct {
	*process
	config, http, grpc string
}

func (f *frontEnd) start(t *testing.T) {
	t.Helper()
	cmd := exec.Command(program("rollcall"), "serve", "--json", "--config", f.config)
	cmd.Env = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true", "ACCESS_KEY="+services.AccessKey, "SECRET="+services.Password)
	f.process = start(t, cmd)
	f.ready(&object{})
}

// storageSection is how an operator would write the storage into serve.yaml.
func storageSection(s serve.Storage) object {
	database := func(db storage.Database) object {
		return object{"address": db.Address, "database": db.Name, "user": db.User, "password_env": "SECRET"}
	}
	if s.Trillian != nil {
		return object{"trillian": object{"address": s.Trillian.Address}, "postgresql": database(s.Trillian.PostgreSQL)}
	}
	bucket := s.MySQLS3.S3
	return object{"mysql": database(s.MySQLS3.MySQL), "s3": object{"endpoint": bucket.Endpoint, "bucket": bucket.Name, "prefix": bucket.Prefix,
		"access_key_env": "ACCESS_KEY", "secret_key_env": "SECRET"}}
}

func (s site) newFrontEnd(t *testing.T) *frontEnd {
	key := func(name string) string { return testkit.Must(keyfile.Load(s.path("keys", name+".key"))).VerifierKey }
	f := &frontEnd{http: services.FreeAddress(t), grpc: services.FreeAddress(t)}
	f.config = save(t, "serve.yaml", testkit.Must(yaml.Marshal(object{
		"version": 1, "dir": "data", "key": s.path("keys", "log.key"), "log_policy": s.path("log.policy"), "http": f.http, "grpc": f.grpc,
		"services":  []object{{"name": local.Service, "providers": key("provider")}},
		"verifiers": []string{key("verifier-1"), key("verifier-2")},
		"storage":   storageSection(s.local.Storage),
	})))
	f.start(t)
	return f
}

// startFrontEnds starts a system in which two front ends, a guard and a verifier are processes, and each of the
// last two knows both front ends.
func startFrontEnds(t *testing.T, place serve.Storage) (s site, one, other *frontEnd) {
	l := testkit.Must(local.Start(bounded(t), local.Options{Dir: t.TempDir(), Storage: place, Epoch: time.Hour, Grace: 10 * time.Second,
		LoggingDelay: 3 * time.Second, Logger: slog.New(slog.DiscardHandler)}))
	t.Cleanup(func() { check(t, l.Close()) })
	s = site{&system{dir: l.Dir}, l}
	one, other = s.newFrontEnd(t), s.newFrontEnd(t)
	testkit.Must(l.Declare(bounded(t), local.Deployment{Deny: []string{"nerve agent"}, Window: 256, Drain: time.Minute,
		LongestRequest: 2 * time.Second, AnswerInterval: 250 * time.Millisecond,
		More: object{"listen": "127.0.0.1:0", "ingest": []string{one.grpc, other.grpc}}}))
	l.StopNonces()
	check(t, l.StopLog())

	s.Log = fmt.Sprintf("http://%s,http://%s", one.http, other.http)
	s.policyFile = edited(t, approveBuiltGuard(t, l), "  mirror: log", "  #")
	s.policyFile = edited(t, s.policyFile, l.LogURL, "["+s.Log+"]")
	s.policyFile = edited(t, s.policyFile, l.IngestAddress, fmt.Sprintf("[%s, %s]", one.grpc, other.grpc))
	s.policy = testkit.Must(policy.Load(s.policyFile))
	start(t, exec.Command(program("rollcall"), "nonce", "--policy", s.policyFile, "--key", s.path("keys", "verifier-2.key"), "--every", "500ms"))
	s.runGuard(t)
	return s, one, other
}

func TestServiceFrontEndsUnderLoad(t *testing.T) {
	t.Parallel()
	for name, startEngine := range engines {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := startEngine(t)
			s, one, other := startFrontEnds(t, e.empty())

			var l load
			var done atomic.Bool
			defer done.Store(true)
			for i := range 2 {
				l.Go(func() { l.chatSteadily(t, s.system, i == 0, &done) })
			}
			// underLoad returns while a front end has entries in flight whose sender will not send them again.
			underLoad := func(f *frontEnd) {
				before := l.acknowledged()
				l.submitTo(t, s.system, f.grpc)
				eventually(t, "the front end has acknowledged entries", func() bool { return l.acknowledged() >= before+100 })
			}
			recovers := func(after string) {
				var x *exchange
				eventually(t, "the guard serves after "+after, func() bool {
					var err error
					if x, err = s.send("Still there?", false); !errors.Is(err, errNoRoom) {
						check(t, err)
					}
					return err == nil
				})
				l.keep(x.receipt)
				x.files(t).prove(t, s.policyFile, "--timeout", patience.String()).exits(0)
				if got := decode[report](audit(t, s.policyFile, "--json")); len(got.Findings) > 0 {
					t.Fatalf("after %s the audit gives %q", after, got.summary())
				}
			}

			// Whichever the guard began with, it is on the second by the time that is killed.
			var said string
			for _, f := range []*frontEnd{one, other} {
				underLoad(f)
				said += f.signal(syscall.SIGKILL).stderr
				recovers("a front end was killed")
				f.start(t)
				eventually(t, "the front end takes entries again", func() bool {
					return rollcall(t, "nonce", "--policy", s.policyFile, "--key", s.path("keys", "verifier-1.key"), "--ingest", f.grpc).status == 0
				})
			}
			underLoad(one)
			e.database.Kill()
			eventually(t, "both front ends have given up their submitters", func() bool {
				return l.streams.Load() == 0 && strings.Contains(one.stderr.String(), "cannot use its storage") && strings.Contains(other.stderr.String(), "cannot use its storage")
			})
			e.database.Start()
			recovers("the database was killed")

			done.Store(true)
			l.Wait()
			s.signal(syscall.SIGTERM).exits(0)
			got := wantAudit(s.auditPast(t, time.Now()), 0, "complete")
			l.wantAllIn(t, s.entries(t), got)

			// Each front end gives the same report on the same prefix.
			var reports []object
			for _, f := range []*frontEnd{one, other} {
				reports = append(reports, decode[object](audit(t, s.policyFile, "--json", "--log", "http://"+f.http, "--size", fmt.Sprint(got.Head.Size)).exits(0)))
			}
			if !reflect.DeepEqual(reports[0]["services"], reports[1]["services"]) {
				t.Errorf("the front ends give\n%v and\n%v", reports[0], reports[1])
			}
			for _, f := range []*frontEnd{one, other} {
				said += f.signal(syscall.SIGTERM).exits(0).stderr
			}
			if strings.Contains(said, "s3cr3t") || strings.Contains(said, services.AccessKey) {
				t.Errorf("a front end gave away a secret:\n%s", said)
			}
		})
	}
}

// chatSteadily leaves the cores to the programs under test.
func (l *load) chatSteadily(t *testing.T, s *system, stream bool, done *atomic.Bool) {
	for ; !done.Load(); time.Sleep(25 * time.Millisecond) {
		if x, err := s.send("Hello", stream); err == nil {
			l.keep(x.receipt)
		} else if !errors.Is(err, errNoRoom) {
			t.Errorf("a user got %v", err)
			return
		}
	}
}

func (l *load) keep(r *entry.Receipt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.receipts = append(l.receipts, r)
}

func (l *load) acknowledged() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.accepted)
}

func (l *load) wantAllIn(t *testing.T, entries []*entry.Entry, audited report) {
	logged, recorded := loggedIn(entries)
	for _, id := range l.accepted {
		if !logged[id] {
			t.Errorf("entry %v was acknowledged, and is not in the log", id)
		}
	}
	for _, r := range l.receipts {
		if !recorded[r.Record.Commitment] {
			t.Errorf("ticket %d has a receipt, and no record", r.Record.Ticket)
		}
	}
	if audited.Records != len(l.receipts) {
		t.Errorf("the audit counts %d records of %d requests", audited.Records, len(l.receipts))
	}
	t.Logf("%d entries acknowledged, %d receipts, %d entries logged twice", len(l.accepted), len(l.receipts), len(entries)-len(logged))
}
