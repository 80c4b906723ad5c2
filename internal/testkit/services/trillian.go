package services

import (
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/google/trillian"
	"github.com/google/trillian/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/durationpb"
)

// Trillian is a log server and a signer on a PostgreSQL of their own.
type Trillian struct {
	// Address is the log server's, for gRPC without TLS.
	Address        string
	Database       *PostgreSQL
	Server, Signer *Process
}

// StartTrillian returns once both programs listen. There is no tree yet.
func StartTrillian(t testing.TB) *Trillian {
	t.Helper()
	s := &Trillian{Database: StartPostgreSQL(t), Address: FreeAddress(t)}
	source := run(t, exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/google/trillian"))
	s.Database.Psql("--file", filepath.Join(string(source), "storage", "postgresql", "schema", "storage.sql"))
	s.Server = s.start(t, "trillian_log_server", s.Address)
	s.Signer = s.start(t, "trillian_log_signer", FreeAddress(t), "--force_master", "--sequencer_interval=50ms")
	return s
}

func (s *Trillian) start(t testing.TB, program, address string, flags ...string) *Process {
	t.Helper()
	path := find(t, program)
	flags = slices.Concat(flags, []string{
		"--storage_system=postgresql", "--postgresql_uri=" + s.Database.URI, "--quota_system=noop",
		"--rpc_endpoint=" + address, "--http_endpoint=",
	})
	return start(t, &Process{
		name: program, fatal: syscall.SIGKILL, ready: listening(address),
		command: func() *exec.Cmd { return exec.Command(path, flags...) },
	})
}

// NewDatabase makes an empty database in Trillian's PostgreSQL that belongs to User, and returns its name.
func (s *Trillian) NewDatabase() string {
	s.Database.t.Helper()
	name := newName()
	s.Database.Psql("--command", "CREATE DATABASE "+name+` OWNER "`+User+`"`)
	return name
}

// NewTree makes an empty tree, and returns its ID.
func (s *Trillian) NewTree(t testing.TB, kind trillian.TreeType) int64 {
	t.Helper()
	conn, err := grpc.NewClient(s.Address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(t, err)
	defer conn.Close()
	// Without a deadline, the client tries for ever.
	ctx, cancel := context.WithTimeout(t.Context(), startTimeout)
	defer cancel()
	request := &trillian.CreateTreeRequest{Tree: &trillian.Tree{TreeState: trillian.TreeState_ACTIVE, TreeType: kind, MaxRootDuration: durationpb.New(0)}}
	tree, err := client.CreateAndInitTree(ctx, request, trillian.NewTrillianAdminClient(conn), trillian.NewTrillianLogClient(conn))
	check(t, err)
	return tree.GetTreeId()
}
