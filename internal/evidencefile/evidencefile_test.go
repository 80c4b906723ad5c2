package evidencefile

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/collateral/unwrap"
	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/internal/testkit/machines"
	"github.com/rollcall-log/rollcall/internal/testkit/nvidiatest"
	"github.com/rollcall-log/rollcall/policy"
)

var now = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func wrap(text, end string) (wrapped string) {
	for line := range slices.Chunk([]byte(text), 64) {
		wrapped += string(line) + end
	}
	return wrapped
}

func inUTF16(text string, order binary.ByteOrder) string {
	return string(testkit.Must(binary.Append(nil, order, utf16.Encode([]rune("\ufeff"+text)))))
}

func savedForms(raw []byte) map[string]string {
	b64, digits := base64.StdEncoding.EncodeToString(raw), hex.EncodeToString(raw)
	return map[string]string{
		"raw": string(raw), "raw and LF": string(raw) + "\n", "raw and CRLF": string(raw) + "\r\n",
		"base64": b64, "base64url": base64.RawURLEncoding.EncodeToString(raw), "quoted": `"` + b64 + "\"\n",
		"wrapped": wrap(b64, "\n"), "CRLF": wrap(b64, "\r\n"), "BOM": "\ufeff" + b64,
		"UTF-16LE": inUTF16(wrap(b64, "\r\n"), binary.LittleEndian), "UTF-16BE": inUTF16(digits, binary.BigEndian),
		"hex": digits + "\n", "0x": "0x" + strings.ToUpper(digits), "spaced hex": fmt.Sprintf("% x", raw), "wrapped hex": wrap(digits, "\r\n"),
	}
}

func TestEverySavedFormVerifies(t *testing.T) {
	for _, m := range machines.All(now) {
		q := Question{Policy: &policy.Policy{AllowSimulated: true, TestRoots: []entry.Hash{m.Root()}}, Collateral: m.Collateral(), Now: now}
		for name, saved := range savedForms(testkit.Must(m.Attest(entry.Hash{0xab}))) {
			documents, err := decode([]byte(saved))
			if err != nil {
				t.Errorf("%s, %s: %v", m.Platform(), name, err)
			} else if x := q.Explain(documents); x.Platform != m.Platform() || !x.Authentic || x.Problems != nil || !strings.HasPrefix(x.UserData, "ab00") {
				t.Errorf("%s, %s: %+v", m.Platform(), name, x)
			}
		}
	}
}

func TestDamageIsNamed(t *testing.T) {
	want := func(saved, phrase string) {
		t.Helper()
		if _, err := decode([]byte(saved)); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%.30q: got %v, want %q", saved, err, phrase)
		}
	}
	for _, m := range machines.All(now) {
		forms := savedForms(testkit.Must(m.Attest(entry.Hash{})))
		want(forms["base64"][:401], "base64 is cut short")
		want(forms["base64"][:400]+"…"+forms["base64"][400:], "stray character")
		want(forms["hex"][:401], "hexadecimal is cut short")
		if _, err := decode([]byte(forms["raw"][:400])); err == nil || strings.Contains(err.Error(), "not evidence") {
			t.Errorf("%s, cut short: %v", m.Platform(), err)
		}
	}
	gpu := nvidiatest.New(nil, now)
	want(strings.TrimSuffix(strings.TrimSpace(string(testkit.Must(gpu.Attest(entry.Hash{})))), "]")+",{}]", "GPU 2 of 2")
	want(`{"attestation_document": {}}`, "document")
	want("```json\n"+string(testkit.Must(gpu.Attest(entry.Hash{})))+"\n```", "other text around it")
	want("A letter.\n", "not evidence")
	want(" \r\n", "empty")
}

func TestFindAndCollateral(t *testing.T) {
	dir := t.TempDir()
	path := func(name string) string { return filepath.Join(dir, name) }
	write := func(name string, data []byte) {
		if err := os.MkdirAll(filepath.Dir(path(name)), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path(name), data, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"a", "sub/deep/b", "sub/.hidden", "sub/.git/c"} {
		write(name, []byte(name))
	}
	write("sub/huge", make([]byte, unwrap.MaxFileSize+1))
	evidence := testkit.Must(testkit.TEE.Attest(entry.Hash{}))
	write("evidence", evidence)
	write("short", evidence[:50])

	documents, at, err := Find([]string{path("a"), path("sub"), path("evidence")})
	if err != nil || at != 2 || !bytes.Equal(documents[0].Bytes, evidence) {
		t.Fatalf("got %v, %v", documents, err)
	}
	if files, err := Collateral(path("a"), path("sub")); err != nil || fmt.Sprintf("%s", files) != "[a sub/deep/b]" {
		t.Errorf("got %.20q, %v", files, err)
	}
	if _, _, err := Find([]string{path("a"), path("short"), path("evidence")}); err == nil || !strings.Contains(err.Error(), "short: ") {
		t.Errorf("damaged evidence was passed over: %v", err)
	}
	for phrase, paths := range map[string][]string{"over the limit": {path("sub/huge")}, "over 256 files": slices.Repeat([]string{path("a")}, 257)} {
		if _, err := Collateral(paths...); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want %q", err, phrase)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, m := range machines.All(now) {
		forms := savedForms(testkit.Must(m.Attest(entry.Hash{})))
		for _, name := range []string{"raw and LF", "UTF-16LE", "hex"} {
			f.Add([]byte(forms[name]))
		}
	}
	f.Add([]byte(`{"attestation_document": {"document": "hESh"}}`))
	f.Add(testkit.Must(testkit.TEE.Attest(entry.Hash{})))
	f.Fuzz(func(t *testing.T, saved []byte) {
		documents, err := decode(saved)
		if err != nil {
			return
		}
		// No seed is under a vendor's root, so nothing made from one may pass.
		if x := (Question{Policy: &policy.Policy{}, Now: now}).Explain(documents); x.Authentic || len(x.Problems) == 0 {
			t.Errorf("it passes: %+v", x)
		}
	})
}
