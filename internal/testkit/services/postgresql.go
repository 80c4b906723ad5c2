package services

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// nobody is the user that runs PostgreSQL for root, as whom it refuses to run.
const nobody = 65534

// PostgreSQL is a server with one empty database.
type PostgreSQL struct {
	*Process
	// URI reaches the database, with no password.
	URI     string
	Address string

	programs string
}

// StartPostgreSQL returns once the server takes queries.
func StartPostgreSQL(t testing.TB) *PostgreSQL {
	t.Helper()
	address := FreeAddress(t)
	db := &PostgreSQL{Address: address, URI: "postgresql://test@" + address + "/postgres?sslmode=disable", programs: filepath.Dir(find(t, "initdb"))}
	// Another user could not enter the parent of t.TempDir.
	dir, err := os.MkdirTemp("", "postgresql")
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	var user *syscall.Credential
	if os.Geteuid() == 0 {
		user = &syscall.Credential{Uid: nobody, Gid: nobody}
		check(t, os.Chown(dir, nobody, nobody))
	}
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(db.programs, program), args...)
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Credential: user}
		return cmd
	}
	run(t, command("initdb", "--pgdata", dir, "--username", "test", "--auth", "trust", "--no-sync", "--no-locale", "--encoding", "UTF8"))
	rules := "host all test 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
	check(t, os.WriteFile(filepath.Join(dir, "pg_hba.conf"), []byte(rules), 0o600))
	db.Process = start(t, &Process{
		name: "PostgreSQL", fatal: syscall.SIGQUIT,
		command: func() *exec.Cmd {
			return command("postgres", "-D", dir, "-h", "127.0.0.1", "-p", port(address), "-c", "unix_socket_directories=")
		},
		ready: func(ctx context.Context) error {
			return exec.CommandContext(ctx, filepath.Join(db.programs, "pg_isready"), "--dbname", db.URI).Run()
		},
	})
	db.Psql("--command", `CREATE USER "`+User+`" PASSWORD '`+Password+`'`)
	return db
}

// Psql runs psql on the database, and returns the bare rows.
func (db *PostgreSQL) Psql(args ...string) string {
	db.t.Helper()
	args = append([]string{"--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set", "ON_ERROR_STOP=1", "--dbname", db.URI}, args...)
	return string(run(db.t, exec.Command(filepath.Join(db.programs, "psql"), args...)))
}
