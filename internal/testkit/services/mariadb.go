package services

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// Password is that of User on every database, and the secret key of every bucket. It has what a connection string
// or a URL could stumble over, and no test may see it in any output.
const (
	User     = "rollcall-test"
	Password = "s3cr3t@/:?#& =x"
)

// MariaDB is a server with no database yet.
type MariaDB struct {
	*Process
	Address string

	socket string
}

// StartMariaDB returns once the server takes queries. Flags go to the server.
func StartMariaDB(t testing.TB, flags ...string) *MariaDB {
	t.Helper()
	// The path of a socket must be short.
	dir, err := os.MkdirTemp("", "mariadb")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	db := &MariaDB{Address: FreeAddress(t), socket: filepath.Join(dir, "socket")}
	common := []string{"--no-defaults", "--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + dir, "--innodb-log-file-size=32M"}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	run(t, exec.Command(find(t, "mariadb-install-db"), append(common, "--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve")...))
	server := find(t, "mariadbd")
	flags = slices.Concat(common, []string{"--bind-address=127.0.0.1", "--port=" + port(db.Address), "--socket=" + db.socket, "--skip-name-resolve"}, flags)
	db.Process = start(t, &Process{
		name: "MariaDB", fatal: syscall.SIGKILL,
		command: func() *exec.Cmd { return exec.Command(server, flags...) },
		ready:   func(ctx context.Context) error { return db.client(ctx, "SELECT 1").Run() },
	})
	db.SQL("CREATE USER '" + User + "'@'127.0.0.1' IDENTIFIED BY '" + Password + "'")
	return db
}

func (db *MariaDB) client(ctx context.Context, statements string) *exec.Cmd {
	return exec.CommandContext(ctx, "mariadb", "--no-defaults", "--user=root", "--socket="+db.socket, "--batch", "--skip-column-names", "--execute", statements)
}

// SQL runs statements as the administrator, and returns the bare rows.
func (db *MariaDB) SQL(statements string) string {
	db.t.Helper()
	return string(run(db.t, db.client(context.Background(), statements)))
}

// NewDatabase makes an empty database on which User has only the rights that a log needs, and returns its name.
func (db *MariaDB) NewDatabase() string {
	db.t.Helper()
	name := newName()
	db.SQL(strings.ReplaceAll("CREATE DATABASE NAME; GRANT CREATE, ALTER, SELECT, INSERT, UPDATE, DELETE ON NAME.* TO '"+User+"'@'127.0.0.1'", "NAME", name))
	return name
}
