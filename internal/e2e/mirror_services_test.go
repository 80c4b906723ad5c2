//go:build services

package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/services"
	"github.com/rollcall-log/rollcall/log/storage/mysqls3"
)

func mirrorStorage(t *testing.T, cfg mysqls3.Config) string {
	return fmt.Sprintf(`storage:
  mysql: {address: %q, database: %q, user: %q, password_file: %[4]q}
  s3: {endpoint: %[5]q, bucket: %q, prefix: %q, access_key_file: %q, secret_key_file: %[4]q}
`, cfg.MySQL.Address, cfg.MySQL.Name, cfg.MySQL.User, save(t, "password", services.Password),
		cfg.S3.Endpoint, cfg.S3.Name, cfg.S3.Prefix, save(t, "access", services.AccessKey))
}

func TestServiceMirrorIntoMySQLS3(t *testing.T) {
	t.Parallel()
	db, s3 := services.StartMariaDB(t), services.StartMinIO(t)
	served := services.NewMySQLS3(db, s3)

	t.Run("a log moves and goes on", func(t *testing.T) {
		r := moveALog(t, mirrorStorage(t, served))
		bucket := services.BucketURL(served)
		// A folder can take it back, straight from the bucket.
		back := r.config("")
		rollcall(t, "mirror", "--log", bucket, "--config", back).exits(0)
		server, at := r.serve(back)
		if got, want := r.checkpoint(at.Log).Head, r.checkpoint(bucket).Head; got != want {
			t.Errorf("the bucket is at %v, and its copy at %v", want, got)
		}
		server.signal(syscall.SIGTERM).exits(0)
	})

	t.Run("a killed copy resumes", func(t *testing.T) {
		cfg := services.NewMySQLS3(db, s3)
		killACopy(t, mirrorStorage(t, cfg), func(string) string { return services.BucketURL(cfg) })
	})

	t.Run("halves that do not belong together are refused", func(t *testing.T) {
		s, copied := newStaticLog(t), services.NewMySQLS3(db, s3)
		s.offer("leaf", 5)
		into := func(mysql, bucket mysqls3.Config) result {
			return s.mirror(s.config(mirrorStorage(t, mysqls3.Config{MySQL: mysql.MySQL, S3: bucket.S3}))).wait()
		}
		into(copied, copied).exits(0)
		other, empty := services.NewMySQLS3(db, s3), services.NewMySQLS3(db, s3)
		server, _ := s.serve(s.config(mirrorStorage(t, other)))
		into(other, other).exits(2).complains("being served")
		into(other, empty).exits(2).complains("holds another log")
		into(other, copied).exits(2).complains("holds another log")
		into(empty, other).exits(2).complains("being served")
		into(copied, empty).exits(2).complains("belongs with the bucket")
		server.signal(syscall.SIGTERM).exits(0)

		// A copy's database can be made again from its bucket.
		into(empty, copied).exits(0).has(object{"copied": 0.0})
		if got := strings.Fields(db.SQL(fmt.Sprintf("SELECT seq, next FROM %s.IntCoord, %[1]s.SeqCoord", empty.MySQL.Name))); fmt.Sprint(got) != "[5 5]" {
			t.Errorf("the new database is at %v", got)
		}
	})

	t.Run("a follower outlasts its database", func(t *testing.T) {
		s, cfg := newStaticLog(t), services.NewMySQLS3(db, s3)
		config := s.config(mirrorStorage(t, cfg))
		s.offer("leaf", 5)
		s.mirror(config).wait().exits(0)
		follower := s.mirror(config, "--follow", "--interval", "100ms")
		reaches := func(size int) {
			s.offer("leaf", size)
			eventually(t, "the mirror has caught up", func() bool { return s.checkpoint(services.BucketURL(cfg)).Size == uint64(size) })
		}
		reaches(6)
		db.Kill()
		eventually(t, "the mirror notices", func() bool { return strings.Contains(follower.stderr.String(), "trying again") })
		db.Start()
		reaches(300)
		rollcall(t, "serve", "--config", config).exits(2).complains(`"rollcall mirror" is writing`)
		if r := follower.signal(syscall.SIGTERM).exits(0); strings.Contains(r.stdout+r.stderr, services.Password) {
			t.Errorf("the password is in:\n%s%s", r.stdout, r.stderr)
		}
	})
}

func TestServiceMirrorOfTrillian(t *testing.T) {
	t.Parallel()
	r := newStaticLog(t).relocation
	cfg := services.StartTrillian(t).NewStorage(testkit.Origin)
	oldConfig, config := r.config(fmt.Sprintf(`storage:
  trillian: {address: %q}
  postgresql: {address: %q, database: %q, user: %q, password_file: %q}
`, cfg.Address, cfg.PostgreSQL.Address, cfg.PostgreSQL.Name, cfg.PostgreSQL.User, save(t, "password", services.Password))), r.config("")
	server, at := r.serve(oldConfig)
	rollcall(t, "mirror", "--log", at.Log, "--config", oldConfig).exits(2).complains("names Trillian")

	follower := start(t, exec.Command(program("rollcall"), "mirror", "--log", at.Log, "--config", config, "--follow", "--interval", "100ms"))
	for range 3 {
		r.grow(at, 100)
	}
	eventually(t, "the mirror has caught up", func() bool { return strings.Contains(follower.stdout.String(), "has 300 entries") })
	follower.signal(syscall.SIGTERM).exits(0)
	server.signal(syscall.SIGTERM).exits(0)

	server, at = r.serve(config)
	if r.grow(at, 1); r.checkpoint(at.Log).Size != 301 {
		t.Error("the log has not gone on from its copy")
	}
	server.signal(syscall.SIGTERM).exits(0)
}
