package sandbox_test

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rollcall-log/rollcall/internal/sandbox"
)

func TestUnsafeGrantsAreRefused(t *testing.T) {
	at := tree(t, "guard/key", "guard/keyring/a", "weights/layer/0", "vault/real", "links/a", "later/a", "elsewhere/a", "data/a", "bin/tool", "tmp/a")
	check(os.Symlink(at("vault/real"), at("links/key")))
	check(os.Symlink("../elsewhere/new", at("guard/dangling")))
	check(os.Symlink(at("data"), at("alias")))
	check(os.Symlink(at("bin/tool"), at("data/tool")))
	check(os.Link(at("guard/key"), at("hard")))
	check(unix.Mkfifo(at("pipe"), 0o600))
	t.Setenv("TMPDIR", at("tmp"))
	model := listen(t, "tcp", "127.0.0.1:0")
	e := newExecutor(t, sandbox.Protected{
		Paths: []string{at("guard/key"), at("weights"), at("links/key"), at("later/spool/batches"), at("guard/dangling"), ""},
		Ports: []uint16{portOf(model)},
	})
	read := func(name string) sandbox.Command { return tool(sandbox.Grant{Read: []string{at(name)}}, "nothing") }
	write := func(name string) sandbox.Command { return tool(sandbox.Grant{Write: []string{at(name)}}, "nothing") }
	for name, c := range map[string]struct {
		command sandbox.Command
		want    string
	}{
		"the key":                    {read("guard/key"), "is the guard's"},
		"its directory":              {read("guard"), "is the guard's"},
		"a hard link to it":          {read("hard"), "is the guard's"},
		"part of the weights":        {read("weights/layer"), "is the guard's"},
		"where a key really is":      {read("vault"), "is the guard's"},
		"the link to a key":          {write("links"), "is the guard's"},
		"where the spool will be":    {read("later"), "is the guard's"},
		"where a link will lead":     {read("elsewhere"), "is the guard's"},
		"the key as the program":     {sandbox.Command{Program: at("guard/key")}, "is the guard's"},
		"the model's port":           {tool(sandbox.Grant{Ports: []uint16{portOf(model)}}, "nothing"), "the model or the guard uses it"},
		"the temporary directory":    {read("tmp"), "private files"},
		"a symbolic link":            {read("alias"), "symbolic link"},
		"a path through one":         {read("alias/a"), "symbolic link"},
		"a pipe":                     {read("pipe"), "only files and directories"},
		"a missing path":             {read("missing"), "does not exist"},
		"a directory as the program": {sandbox.Command{Program: at("bin")}, "is a directory"},
		"its own program":            {sandbox.Command{Program: at("bin/tool"), Grant: write("bin").Grant}, "could change the program"},
		"the link to its program":    {sandbox.Command{Program: at("data/tool"), Grant: write("data").Grant}, "could change the program"},
		"the guard's program":        {sandbox.Command{Program: at("bin/tool"), Grant: sandbox.Grant{Write: []string{must(os.Executable())}}}, "could change the program"},
		"what it may execute":        {tool(sandbox.Grant{Write: []string{at("data/a")}, Execute: []string{at("data")}}, "nothing"), "could change the program"},
		"a call that none may have":  {tool(sandbox.Grant{Syscalls: []string{"ptrace"}}, "nothing"), "cannot be granted"},
	} {
		t.Run(name, func(t *testing.T) {
			expectError(t, e.Check(c.command), c.want)
			expectError(t, second(e.Run(t.Context(), c.command, nil)), c.want)
			expectError(t, second(e.Start(t.Context(), c.command)), c.want)
		})
	}
	for _, c := range []sandbox.Command{read("guard/keyring"), read("later/a"), write("data"), write("bin")} {
		check(e.Check(c))
		expect(t, e, "ok", c)
	}
	expectError(t, e.Check(write("bin"), sandbox.Command{Program: at("bin/tool")}), "could change the program")
}

func TestAPathReplacedAfterTheCheckIsRefused(t *testing.T) {
	e := newExecutor(t, sandbox.Protected{})
	at := tree(t, "docs/a", "private/a")
	c := tool(sandbox.Grant{Read: []string{at("docs")}}, "read", at("docs/a"))
	expect(t, e, "ok", c)
	check(os.RemoveAll(at("docs")))
	check(os.Symlink(at("private"), at("docs")))
	expectError(t, second(e.Run(t.Context(), c, nil)), "symbolic link")
}
