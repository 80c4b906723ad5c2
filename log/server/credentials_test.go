//go:build services

package server

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit/services"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/log/storage/mysqls3"
	"github.com/rollcall-log/rollcall/log/storage/trillian"
)

// layAWSTraps points all the places where the AWS SDK can look for settings at a server that fails the test.
func layAWSTraps(t *testing.T) {
	trap := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the S3 client followed its environment to %s", r.URL)
		http.NotFound(w, r)
	}))
	t.Cleanup(trap.Close)
	for _, name := range []string{"AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"} {
		t.Setenv(name, trap.URL)
	}
	// Whatever loads the SDK's own configuration fails on this file.
	profiles := filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(profiles, []byte("[profile trap]\nretry_mode = trap\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("AWS_CONFIG_FILE", profiles)
	t.Setenv("AWS_PROFILE", "trap")
}

// wantRefusal checks that storage does not open, for a reason that is named and that waiting would not cure.
func wantRefusal(t *testing.T, p place, says string) {
	t.Helper()
	store, err := p(t.Context())
	if err == nil {
		t.Fatal("it opened", store.Close())
	}
	if text := err.Error(); !strings.Contains(text, says) || errors.Is(err, log.ErrUnreachable) ||
		strings.Contains(text, "s3cr3t") || strings.Contains(text, services.AccessKey) {
		t.Errorf("got %v, want %q and no secret", err, says)
	}
}

func wrongSettingsOfMySQLS3(t *testing.T, db *services.MariaDB, store *services.MinIO) {
	good := services.NewMySQLS3(db, store)
	for says, spoil := range map[string]func(*mysqls3.Config){
		"check the user and the password": func(c *mysqls3.Config) { c.MySQL.Password += "!" },
		"that the database exists":        func(c *mysqls3.Config) { c.MySQL.Name = "absent" },
		"does not know the access key":    func(c *mysqls3.Config) { c.S3.AccessKey += "2" },
		"refuses the secret key":          func(c *mysqls3.Config) { c.S3.SecretKey += "!" },
		"does not exist; make it first":   func(c *mysqls3.Config) { c.S3.Name = "absent" },
	} {
		cfg := good
		spoil(&cfg)
		wantRefusal(t, onMySQLS3(cfg), says)
	}
	db.SQL("SET GLOBAL innodb_flush_log_at_trx_commit = 2")
	wantRefusal(t, onMySQLS3(good), "could lose acknowledged entries")
	db.SQL("SET GLOBAL innodb_flush_log_at_trx_commit = 1")
}

func wrongSettingsOfTrillian(t *testing.T, engine *services.Trillian) {
	good := engine.NewStorage("log.example")
	for says, spoil := range map[string]func(*trillian.Config){
		"check the user and the password": func(c *trillian.Config) { c.PostgreSQL.Password += "!" },
		"that the database exists":        func(c *trillian.Config) { c.PostgreSQL.Name = "absent" },
		"there is no tree 1 in Trillian":  func(c *trillian.Config) { c.TreeID = 1 },
	} {
		cfg := good
		spoil(&cfg)
		wantRefusal(t, onTrillian(cfg), says)
	}
	engine.Database.Psql("--command", "ALTER DATABASE "+good.PostgreSQL.Name+" SET synchronous_commit = off")
	wantRefusal(t, onTrillian(good), "could lose what it has acknowledged")
}
