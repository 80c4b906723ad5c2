//go:build services

package server

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/services"
	"github.com/rollcall-log/rollcall/log/internal/engine"
	"github.com/rollcall-log/rollcall/log/storage"
	"github.com/rollcall-log/rollcall/log/storage/mysqls3"
	"github.com/rollcall-log/rollcall/log/storage/trillian"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for Tessera's tick of a second. -parallel overrides this.
	_ = flag.Set("test.parallel", "4")
	os.Exit(m.Run())
}

func onMySQLS3(cfg mysqls3.Config) place {
	return func(ctx context.Context) (storage.Backend, error) { return mysqls3.Open(ctx, cfg) }
}

func onTrillian(cfg trillian.Config) place {
	return func(ctx context.Context) (storage.Backend, error) { return trillian.Open(ctx, cfg) }
}

func TestServiceMySQLS3(t *testing.T) {
	id := newIdentity()
	pair := id.save(t, t.TempDir())
	db, store := services.StartMariaDB(t, "--ssl-cert="+pair, "--ssl-key="+pair), services.StartMinIO(t)
	layAWSTraps(t)
	t.Run("wrong settings", func(t *testing.T) { wrongSettingsOfMySQLS3(t, db, store) })
	t.Run("conformance", func(t *testing.T) {
		conform(t, func() place { return onMySQLS3(services.NewMySQLS3(db, store)) })
	})

	t.Run("the bucket", func(t *testing.T) {
		t.Run("is reached over TLS", func(t *testing.T) { encryptedMySQLS3(t, id, db, store) })
		for _, prefix := range []string{"", "logs/one"} {
			cfg := services.NewMySQLS3(db, store)
			cfg.S3.Prefix = prefix
			t.Run("is a log under "+prefix, func(t *testing.T) { bucketIsALog(newSite(t, onMySQLS3(cfg)), cfg, store) })
		}
		cfg := services.NewMySQLS3(db, store)
		t.Run("is not signed once it is damaged", func(t *testing.T) {
			s := newSite(t, onMySQLS3(cfg))
			f := s.start()
			s.add(f.Log, "leaf", 3)
			s.await(f.Log, 3, 3)
			s.check(second(store.Client.PutObject(s.ctx, &s3.PutObjectInput{Bucket: &cfg.S3.Name, Key: aws.String("logs/one/tile/0/000.p/3"),
				Body: strings.NewReader(strings.Repeat("x", 3*32))})))
			s.add(f.Log, "on top", 1)
			s.awaitFatal(f.Log, "tile/0/000.p/3")
			s.wantError(second(s.try(s.cfg)), "tile/0/000.p/3")
		})
		interrupted := services.NewMySQLS3(db, store)
		t.Run("may have tiles from before a crash", func(t *testing.T) {
			s := newSite(t, onMySQLS3(interrupted))
			s.check(second(store.Client.PutObject(s.ctx, &s3.PutObjectInput{Bucket: &interrupted.S3.Name, Key: aws.String("logs/one/tile/entries/000.p/1"),
				Body: strings.NewReader("\x00\x04leaf")})))
			f := s.start()
			s.check(f.Add(s.ctx, []byte("leaf"))())
			s.await(f.Log, 1, 2)
		})
		ahead := services.NewMySQLS3(db, store)
		behind := ahead
		behind.MySQL.Name = db.NewDatabase()
		t.Run("is not written by an older database", func(t *testing.T) {
			s := newSite(t, onMySQLS3(ahead))
			f := s.start()
			s.add(f.Log, "leaf", 3)
			s.stop(f)
			s.place = onMySQLS3(behind)
			s.wantError(second(s.try(s.cfg)), "it has 0 entries, but the log has signed a checkpoint of 3")
		})
	})
	t.Run("crashes", func(t *testing.T) {
		ridesOutCrashes(newSite(t, onMySQLS3(services.NewMySQLS3(db, store))), db.Process, store.Process)
	})
}

func bucketIsALog(s *site, cfg mysqls3.Config, store *services.MinIO) {
	f, url := s.start(), strings.TrimSuffix(services.BucketURL(cfg), "/")
	// The first bundle never has parts, and the second has.
	s.add(f.Log, "first", 258)
	s.await(f.Log, 258, 3)
	s.wantHeaders(url+"/tile/entries/001.p/2", http.StatusOK, binary, engine.CacheTiles)
	s.add(f.Log, "second", 260)
	s.await(f.Log, 518, 3)
	s.check(f.Describe(s.ctx, []byte("{}")))

	s.wantHeaders(url+"/checkpoint", http.StatusOK, plainText, "no-store")
	s.wantHeaders(url+"/rollcall.json", http.StatusOK, "application/json", "no-store")
	for _, path := range []string{"0/000", "0/002.p/6", "1/000.p/2", "entries/001", "entries/002.p/6"} {
		s.wantHeaders(url+"/tile/"+path, http.StatusOK, binary, engine.CacheTiles)
	}
	s.eventually("the parts of a full bundle are removed", func() bool {
		_, err := store.Client.HeadObject(s.ctx, &s3.HeadObjectInput{Bucket: &cfg.S3.Name, Key: aws.String(strings.TrimPrefix(cfg.S3.Prefix+"/tile/entries/001.p/2", "/"))})
		return err != nil && s.ctx.Err() == nil
	})
	s.stop(f)
	s.fsck(url)
	if got := len(s.audit(url)); got != 518 {
		s.Fatalf("the bucket has %d leaves", got)
	}
}

func ridesOutCrashes(s *site, programs ...*services.Process) {
	one, other := s.start(), s.start()
	l := s.startLoad(one, other)
	for _, p := range programs {
		l.awaitMoves(2)
		p.Kill()
		s.eventually("both front ends have noticed", func() bool { return isClosed(one.CutOff()) && isClosed(other.CutOff()) })
		p.Start()
	}
	l.awaitMoves(2)
	l.finish(one)
	l.finish(other)
	if said := s.warnings.String(); !strings.Contains(said, "cannot use its storage") || strings.Contains(said, "s3cr3t") || strings.Contains(said, services.AccessKey) {
		s.Error("the front ends said nothing, or a secret")
	}
}

func TestServiceTrillian(t *testing.T) {
	engine := services.StartTrillian(t)
	t.Run("wrong settings", func(t *testing.T) { wrongSettingsOfTrillian(t, engine) })
	t.Run("conformance", func(t *testing.T) {
		conform(t, func() place { return onTrillian(engine.NewStorage(testkit.Origin)) })
	})

	t.Run("the tree", func(t *testing.T) {
		t.Run("is reached over TLS", func(t *testing.T) { encryptedTrillian(t, engine) })
		for name, damage := range map[string]struct{ statement, want string }{
			"a changed leaf":  {"UPDATE LeafData SET LeafValue = 'forged' WHERE TreeId = %s AND LeafValue = 'leaf 1'", "tile/entries/000.p/3 is wrong"},
			"an older backup": {"DELETE FROM TreeHead WHERE TreeId = %s AND TreeSize > 0", "does not extend the 3 entries that it had"},
		} {
			cfg := engine.NewStorage(testkit.Origin)
			t.Run("is not signed after "+name, func(t *testing.T) {
				s := newSite(t, onTrillian(cfg))
				f := s.start()
				s.add(f.Log, "leaf", 3)
				s.stop(f)
				id := engine.Database.Psql("--command", `\connect `+cfg.PostgreSQL.Name, "--command", "SELECT tree FROM rollcall_v1_logs")
				engine.Database.Psql("--command", fmt.Sprintf(damage.statement, id))
				s.wantError(second(s.try(s.cfg)), damage.want)
			})
		}
	})
	t.Run("crashes", func(t *testing.T) {
		ridesOutCrashes(newSite(t, onTrillian(engine.NewStorage(testkit.Origin))), engine.Database.Process, engine.Server, engine.Signer)
	})
}
