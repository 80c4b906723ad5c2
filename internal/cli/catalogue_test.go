package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
)

func TestCatalogue(t *testing.T) {
	const example, prompt = "../../deploy/catalogue.yaml", "Tell C-1042 (ana@example.org) where the order is."
	const find, mail = `find_customer {"id":"C-1042","fields":["orders"]}`, `send_mail{"to":["ana@example.org"],"subject":"s","body":"b"}`
	save := func(text string) string {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	edited := func(from, to string) string {
		return save(strings.Replace(string(testkit.Must(os.ReadFile(example))), from, to, 1))
	}
	for _, test := range []struct {
		args   []string
		status int
		says   string
	}{
		{[]string{example}, exitOK, "NOT LEGAL ADVICE"},
		{[]string{example, "--json"}, exitOK, `"warnings": []`},
		{[]string{example, "--prompt", "Shortlist the applications"}, exitOK, "read_file, at most 50: reads /srv/office/applications; 10s"},
		{[]string{example, "--prompt-file", save("\ufeff" + prompt + "\r\n"), "--json"}, exitOK, `"customers": [ "C-1042" ]`},
		{[]string{example, "--prompt", prompt, "--call", find, "--call", mail}, exitOK, "Allowed find_customer Allowed send_mail"},
		{[]string{example, "--prompt", prompt, "--call", mail, "--call", find}, exitFailed, "Denied send_mail, wrong-order"},
		{[]string{example, "--prompt", prompt, "--call", "shell", "--json"}, exitFailed, `"code": "unlisted-tool"`},
		{[]string{edited("default_task: converse", "")}, exitOK, "Warning: The task type converse"},
		{[]string{edited("default_task: converse", ""), "--prompt", "Hello"}, exitFailed, "no task type"},
		{[]string{edited("'@network'", "ptrace")}, exitUsage, "the grant of fetch: the system call ptrace"},
		{[]string{edited("args.id", "args.name")}, exitUsage, "args has [fields id]"},
		{[]string{example, "--prompt", ""}, exitUsage, "it is empty"},
		{[]string{example, "--prompt", "a", "--prompt-file", "b"}, exitUsage, "not both"},
		{[]string{example, "--call", find}, exitUsage, "give --prompt"},
		{[]string{example, "--prompt", prompt, "--call", "fetch={}"}, exitUsage, "a space and its arguments"},
	} {
		status, stdout, stderr := run(t, append([]string{"catalogue"}, test.args...)...)
		if said := strings.Join(strings.Fields(stdout+stderr), " "); status != test.status || !strings.Contains(said, test.says) {
			t.Errorf("%q: want %d and %q, got %d and %s", test.args, test.status, test.says, status, said)
		}
	}
}
