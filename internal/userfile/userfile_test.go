package userfile

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestRead(t *testing.T) {
	const content = "\xef\xbb\xbfa\r\n"
	path := filepath.Join(t.TempDir(), "file")
	if _, err := Read(path, 1); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
	if _, err := Read(filepath.Dir(path), 1); err == nil {
		t.Error("read a folder")
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := Read(path, len(content)); err != nil || string(got) != content {
		t.Errorf("Read gives %q, %v", got, err)
	}
	if got, err := ReadText(path, len(content)); err != nil || string(got) != "a\n" {
		t.Errorf("ReadText gives %q, %v", got, err)
	}
	if _, err := ReadText(path, len(content)-1); err == nil || !strings.Contains(err.Error(), path+" is over the limit of 5 bytes") {
		t.Errorf("over the limit: got %v", err)
	}
}

var savedForms = []struct{ data, change string }{
	{"é\n😀\n", ""},
	{"é\r\n😀\r\n", "CRLF"},
	{"é\r😀\r", "CR line"},
	{"\xef\xbb\xbfé\n😀\r\n", "byte-order mark"},
	{"\xff\xfe\xe9\x00\r\x00\n\x00\x3d\xd8\x00\xde\n\x00", "UTF-16"},
	{"\xfe\xff\x00\xe9\x00\n\xd8\x3d\xde\x00\x00\n", "UTF-16"},
}

func TestText(t *testing.T) {
	for _, c := range savedForms {
		data := []byte(c.data)
		if got, err := Text(data); err != nil || string(got) != "é\n😀\n" || string(data) != c.data {
			t.Errorf("%q gives %q, %v", c.data, got, err)
		}
		if got := Resaved(data); !strings.Contains(got, c.change) || (got == "") != (c.change == "") {
			t.Errorf("%q is described as %q, want %q", c.data, got, c.change)
		}
	}
	for data, line := range map[string]string{
		"ok\r\ncaf\xe9\r\n":     "line 2 ", // Latin-1
		"a\x00b\x00":            "line 1 ", // UTF-16 without its mark
		"\xff\xfea\x00b":        "line 1 ", // cut within a unit
		"\xff\xfea\x00\x3d\xd8": "line 1 ", // cut within a character
	} {
		if _, err := Text([]byte(data)); err == nil || !strings.HasPrefix(err.Error(), line) {
			t.Errorf("%q gives %v, want an error at %s", data, err, line)
		}
	}
}

func TestBase64(t *testing.T) {
	for _, text := range []string{"+/8AAQ==", "+/8AAQ", "-_8AAQ==", " +/8\r\n\tAAQ=\n=\n"} {
		if got, err := Base64(text); err != nil || string(got) != "\xfb\xff\x00\x01" {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
	for _, text := range []string{"A", "AR==", "AQ==AQ==", "AQ!", `"AQ=="`} {
		if got, err := Base64(text); err == nil {
			t.Errorf("%q gives %q", text, got)
		}
	}
}

func TestBeside(t *testing.T) {
	file, absolute := filepath.Join("conf", "policy.yaml"), t.TempDir()
	for path, want := range map[string]string{"": "", "log": filepath.Join("conf", "log"), "../log": "log", absolute: absolute} {
		if got := Beside(file, path); got != want {
			t.Errorf("%q gives %q, want %q", path, got, want)
		}
	}
}

func FuzzText(f *testing.F) {
	for _, c := range savedForms {
		f.Add([]byte(c.data))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		text, err := Text(data)
		if err == nil && (!utf8.Valid(text) || bytes.ContainsAny(text, "\r\x00") || bytes.Equal(text, data) != (Resaved(data) == "")) {
			t.Fatalf("%q gives %q, described as %q", data, text, Resaved(data))
		}
	})
}

func FuzzTypedValues(f *testing.F) {
	for _, text := range []string{"0xAB:cd ef", "ab-_\nYQ==", " sk-key\n"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		bare := strings.Join(strings.Fields(text), "")
		if data, err := Base64(text); err == nil && base64.RawURLEncoding.EncodeToString(data) != strings.NewReplacer("+", "-", "/", "_").Replace(strings.TrimRight(bare, "=")) {
			t.Errorf("as base64, %q gives %x", text, data)
		}
		if data, err := Hex(text); err == nil && !strings.EqualFold(hex.EncodeToString(data), strings.TrimPrefix(strings.NewReplacer(":", "", "X", "x").Replace(bare), "0x")) {
			t.Errorf("as hexadecimal, %q gives %x", text, data)
		}
		if secret, err := Secret(text); err == nil && (secret != bare || strconv.QuoteToASCII(secret) != `"`+strings.ReplaceAll(secret, `\`, `\\`)+`"`) {
			t.Errorf("as a secret, %q gives %q", text, secret)
		}
	})
}

func TestAKeyInPlaceOfItsFileIsNotRepeated(t *testing.T) {
	for _, key := range []string{"PRIVATE+KEY+example.com/log+1a2b3c4d+s3cr3t", "-----BEGIN EC PRIVATE KEY-----\ns3cr3t\n-----END EC PRIVATE KEY-----"} {
		if _, err := Read(Beside(filepath.Join(t.TempDir(), "serve.yaml"), key), 1); !errors.Is(err, errPastedKey) || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("got %v", err)
		}
	}
}
