package serve

import (
	"encoding/pem"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/rollcall-log/rollcall/internal/secure"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
	"github.com/rollcall-log/rollcall/log/storage"
	"github.com/rollcall-log/rollcall/log/storage/mysqls3"
	"github.com/rollcall-log/rollcall/log/storage/trillian"
)

const (
	secret = "s3cr3t@/:?#& =x"

	onMySQLS3 = `storage:
  mysql:
    address: 127.0.0.1:3306
    database: rollcall
    user: writer
    password_file: password
  s3:
    endpoint: http://127.0.0.1:9000
    bucket: tiles
    access_key_env: TEST_SECRET
    secret_key_file: password
`
	onTrillian = `storage:
  trillian:
    address: 127.0.0.1:8090
    tree_id: 7
  postgresql:
    address: 127.0.0.1:5432
    database: rollcall
    user: writer
    password_env: TEST_SECRET
`
)

func loadWithStorage(t *testing.T, section string) (Storage, error) {
	t.Setenv("TEST_SECRET", secret)
	path := writeConfig(t, leastConfig+section)
	authority := httptest.NewTLSServer(nil)
	authority.Close()
	for name, text := range map[string]string{
		"password": "\ufeff" + secret + "\r\n", "two-lines": secret + "\n" + secret, "empty": "\n",
		"ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Certificate().Raw})),
	} {
		if err := os.WriteFile(filepath.Join(filepath.Dir(path), name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	c, err := LoadConfig(path)
	if err != nil {
		return Storage{}, err
	}
	return c.Storage, nil
}

func TestLoadStorage(t *testing.T) {
	for section, want := range map[string]Storage{
		"": {},
		onMySQLS3: {MySQLS3: &mysqls3.Config{
			MySQL: storage.Database{Address: "127.0.0.1:3306", Name: "rollcall", User: "writer", Password: secret},
			S3:    mysqls3.Bucket{Endpoint: "http://127.0.0.1:9000", Region: "us-east-1", Name: "tiles", AccessKey: secret, SecretKey: secret}}},
		onTrillian: {Trillian: &trillian.Config{Address: "127.0.0.1:8090", TreeID: 7,
			PostgreSQL: storage.Database{Address: "127.0.0.1:5432", Name: "rollcall", User: "writer", Password: secret}}},
	} {
		got, err := loadWithStorage(t, section)
		if err != nil || !reflect.DeepEqual(got, want) || got.Shared() != (section != "") {
			t.Errorf("%s\ngave %+v, %+v and %v", section, got.MySQLS3, got.Trillian, err)
		}
		var shown strings.Builder
		fmt.Fprintf(&shown, "%v %+[1]v %#[1]v %v %+[2]v %#[2]v", got.MySQLS3, got.Trillian)
		slog.New(slog.NewJSONHandler(&shown, nil)).Info("", "storage", got)
		if strings.Contains(shown.String(), "s3cr3t") {
			t.Errorf("a secret shows in %s", &shown)
		}
	}
}

func TestStorageBeyondThisMachineIsEncrypted(t *testing.T) {
	for lines, want := range map[string]bool{
		"localhost:5432": false, "'[::1]:5432'": false, "db.example:5432": true, "10.0.0.1:5432": true,
		"db.example:5432\n    tls: false": false, "localhost:5432\n    tls: true": true, "localhost:5432\n    ca_file: ca.pem": true,
	} {
		got, err := loadWithStorage(t, strings.Replace(onTrillian, "127.0.0.1:5432", lines, 1))
		if err != nil {
			t.Fatal(err)
		}
		if config := got.Trillian.PostgreSQL.TLS; (config != nil) != want || (want && (config.RootCAs != nil) != strings.Contains(lines, "ca_file")) {
			t.Errorf("%s: got %+v", lines, config)
		}
	}
}

func TestLoadStorageRefusesWithoutRepeatingSecrets(t *testing.T) {
	for _, tt := range []struct{ section, from, to, says string }{
		{"storage:\n", "", "", "missing or empty"},
		{"storage: mysql://writer:s3cr3t@db/rollcall\n", "", "", `"key: value" lines`},
		{onMySQLS3, "  s3:", "  postgresql:", "either"},
		{"storage: {mysql: {address: 'a:1', database: b, user: c}}", "", "", `"s3" is missing`},
		{onMySQLS3, "password_file: password", "password: s3cr3t", "does not belong in this file"},
		{onMySQLS3, "password_file: password", "Password: s3cr3t", "unknown key"},
		{onMySQLS3, "secret_key_file: password", "secret_key: s3cr3t", "does not belong in this file"},
		{onMySQLS3, "password_file: password", "password_file: s3cr3t", "not the secret itself"},
		{onMySQLS3, "password_file: password", "password_file: two-lines", "on one line"},
		{onMySQLS3, "password_file: password", "password_file: empty", "on one line"},
		{onMySQLS3, "password_file: password", "password_file: password\n    password_env: TEST_SECRET", "keep one"},
		{onMySQLS3, "TEST_SECRET", "s3cr3t", "not set"},
		{onMySQLS3, "TEST_SECRET", "$TEST_SECRET", `without "$"`},
		{onMySQLS3, "    secret_key_file: password\n", "", `needs "secret_key_file" or "secret_key_env"`},
		{onMySQLS3, "127.0.0.1:3306", "writer:s3cr3t@tcp(127.0.0.1:3306)/rollcall", "HOST:PORT alone"},
		{onMySQLS3, "127.0.0.1:3306", "s3cr3t@127.0.0.1:3306", "HOST:PORT alone"},
		{onMySQLS3, "user: writer", "user: writer:s3cr3t", "without the password"},
		{onMySQLS3, "database: rollcall", "database: rollcall?password=s3cr3t", "a name of"},
		{onMySQLS3, "http://127", "http://key:s3cr3t@127", "without a user"},
		{onMySQLS3, "http://127.0.0.1", "https://", "must be like"},
		{onMySQLS3, ":9000", ":9000/tiles", "a bucket or a query"},
		{onMySQLS3, "127.0.0.1:9000", "s3.example", "not encrypted"},
		{onMySQLS3, "bucket: tiles", "bucket: tiles\n    tls: true", "contradicts"},
		{onMySQLS3, "bucket: tiles", "bucket: s3://tiles/logs", `goes under "prefix"`},
		{onMySQLS3, "bucket: tiles", "bucket: tiles\n    prefix: ../other", "a path of"},
		{onMySQLS3, "bucket: tiles", "bucket: tiles\n    ca_file: ca.pem", "not encrypted"},
		{onTrillian, "127.0.0.1:5432", "postgresql://writer:s3cr3t@db:5432/rollcall", "HOST:PORT alone"},
		{onTrillian, "127.0.0.1:8090", "tls://127.0.0.1:8090", "without a scheme"},
		{onTrillian, "tree_id: 7", "tree_id: 7.0e18", "whole number"},
		{onTrillian, "tree_id: 7", "ca_file: password", "holds no certificate"},
		{onTrillian, "tree_id: 7", "cert_file: ca.pem", `"key_file" is missing`},
		{onTrillian, "tree_id: 7", "cert_file: ca.pem\n    key_file: s3cr3t", "the file of the key"},
	} {
		_, err := loadWithStorage(t, strings.Replace(tt.section, tt.from, tt.to, 1))
		if err == nil || !strings.Contains(err.Error(), tt.says) || !strings.Contains(err.Error(), "serve.yaml: line ") || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%q: got %v, want the line and %q", tt.to, err, tt.says)
		}
	}
}

func TestTheLongestNamesInStorage(t *testing.T) {
	for _, tt := range []struct {
		from, to string
		most     int
	}{
		{"database: rollcall", "database: ", 64}, {"user: writer", "user: ", 128}, {"bucket: tiles", "bucket: ", 63},
		{"bucket: tiles", "bucket: tiles\n    region: ", 64}, {"bucket: tiles", "bucket: tiles\n    prefix: ", 512},
	} {
		for over := range 2 {
			_, err := loadWithStorage(t, strings.Replace(onMySQLS3, tt.from, tt.to+strings.Repeat("a", tt.most+over), 1))
			if (err != nil) != (over == 1) || (err != nil && !strings.Contains(err.Error(), fmt.Sprint("up to ", tt.most))) {
				t.Errorf("%q with %d bytes: got %v", tt.to, tt.most+over, err)
			}
		}
	}
}

// FuzzStorage varies the values that go into connection strings and URLs. It opens no storage.
func FuzzStorage(f *testing.F) {
	f.Setenv("TEST_SECRET", secret)
	f.Add("db.example:3306", "rollcall", "writer@host", "https://s3.example/", "/logs/2027/")
	f.Add("[::1]:3306", "a$b", "writer", "http://LOCALHOST:9000", "a")
	f.Add("a:b@tcp(db:1)/c", "a?tls=false", "a:b", "http://s3.example", "a/../b")
	path := filepath.Join(f.TempDir(), "serve.yaml")
	f.Fuzz(func(t *testing.T, address, database, user, endpoint, prefix string) {
		text := fmt.Appendf(nil, "version: 1\nstorage:\n  mysql: {address: %+q, database: %+q, user: %+q}\n"+
			"  s3: {endpoint: %+q, bucket: tiles, prefix: %+q, access_key_env: TEST_SECRET, secret_key_env: TEST_SECRET}\n", address, database, user, endpoint, prefix)
		if err := os.WriteFile(path, text, 0o600); err != nil {
			t.Fatal(err)
		}
		doc, err := yamlfile.Load(path, "storage")
		if err != nil {
			return
		}
		got := loadStorage(doc).MySQLS3
		if doc.Err() != nil {
			return
		}
		db, c := got.MySQL, mysql.NewConfig()
		c.Net, c.Addr, c.DBName, c.User, c.Passwd = "tcp", db.Address, db.Name, db.User, secret
		if read, err := mysql.ParseDSN(c.FormatDSN()); err != nil || read.Addr != db.Address || read.DBName != db.Name || read.User != db.User || read.Passwd != secret {
			t.Fatalf("%+v does not survive a connection string: %v", db, err)
		}
		site, err := url.Parse(got.S3.Endpoint)
		if err != nil || site.User != nil || site.Path != "" || site.Hostname() == "" {
			t.Fatalf("the endpoint %q was accepted: %v", got.S3.Endpoint, err)
		}
		if (db.TLS == nil && secure.BeyondLoopback(db.Address)) || (got.S3.TLS == nil && !secure.IsLoopback(site.Hostname())) {
			t.Fatalf("%+v would leave the machine in the clear", got)
		}
		if folder := strings.Trim(got.S3.Prefix, "/"); folder != "" && !fs.ValidPath(folder) {
			t.Fatalf("the prefix %q was accepted", got.S3.Prefix)
		}
	})
}
