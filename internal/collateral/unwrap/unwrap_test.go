package unwrap

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
)

func sequence(fill byte) []byte {
	return append([]byte{0x30, 0x81, 200}, bytes.Repeat([]byte{fill}, 200)...)
}

func asPEM(der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func asBase64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

var first, second = sequence(0xfb), sequence(2)

// forms holds files that each have first and then second.
func forms() map[string]string {
	der, text := string(first)+string(second), asPEM(first)+asPEM(second)
	return map[string]string{
		"DER":                   der + "\n",
		"padded DER":            der + "\x00\x00\x00\x00",
		"PEM":                   "subject=a\n" + text,
		"joined PEM":            strings.TrimSpace(asPEM(first)) + asPEM(second),
		"padded PEM":            text + "\x00",
		"BOM and CRLF":          "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
		"header":                "Issuer-Chain: " + url.PathEscape(text) + "\r\n",
		"hexadecimal":           "0x" + strings.ToUpper(hex.EncodeToString([]byte(der))),
		"with colons":           strings.ReplaceAll(fmt.Sprintf("% x", der), " ", ":"),
		"base64 of PEM":         asBase64(text),
		"base64 of hexadecimal": asBase64(hex.EncodeToString([]byte(der))),
	}
}

func TestForms(t *testing.T) {
	for name, file := range forms() {
		if values, object := File([]byte(file)); object != nil || !slices.EqualFunc(values, [][]byte{first, second}, bytes.Equal) {
			t.Errorf("%s: got %d values and %q", name, len(values), object)
		}
	}
	const signed = `{"chain": "-----BEGIN CERTIFICATE-----"}`
	for _, file := range []string{signed, "\ufeff" + signed + "\r\n", asBase64(signed)} {
		if values, object := File([]byte(file)); values != nil || string(object) != signed {
			t.Errorf("%q: got %d values and %q", file, len(values), object)
		}
	}
	for _, file := range []string{"", "Some words.", string(first[:100]), asBase64(asBase64(asBase64(string(first))))} {
		if values, object := File([]byte(file)); values != nil || object != nil {
			t.Errorf("%.20q: got %d values and %q", file, len(values), object)
		}
	}
}

// What is found is of one kind, and is found again when it is saved in its plainest form.
func FuzzFile(f *testing.F) {
	for _, file := range forms() {
		f.Add([]byte(file))
	}
	f.Add([]byte(asBase64(`{"tcbInfo": {}}`)))
	f.Fuzz(func(t *testing.T, file []byte) {
		values, object := File(file)
		plain := slices.Clone(object)
		for _, der := range values {
			plain = append(plain, asPEM(der)...)
		}
		if again, objectAgain := File(plain); !slices.EqualFunc(values, again, bytes.Equal) || !bytes.Equal(object, objectAgain) {
			t.Errorf("found %q and %q, and then %q and %q", values, object, again, objectAgain)
		}
	})
}
