// Package userfile reads files that people saved or typed. Every read has a size limit.
package userfile

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

var errPastedKey = errors.New("a private key stands where a file's name belongs; put the key in a file, and name that")

// Read returns the file's bytes unchanged, as signed or hashed content needs.
func Read(path string, limit int) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil && (strings.Contains(path, "PRIVATE+KEY+") || strings.Contains(path, "PRIVATE KEY-----")) {
		return nil, errPastedKey
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(data) > limit {
		return nil, fmt.Errorf("%s is over the limit of %d bytes for this kind of file; check that it is the right one", path, limit)
	}
	return data, nil
}

// ReadText reads a file and passes it through [Text].
func ReadText(path string, limit int) ([]byte, error) {
	data, err := Read(path, limit)
	if err != nil {
		return nil, err
	}
	text, err := Text(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

const byteOrderMark = "\xef\xbb\xbf"

// Text undoes what editors and shells do to text: it returns UTF-8 with LF line ends and no byte-order mark.
func Text(data []byte) ([]byte, error) {
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		data = fromUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		data = fromUTF16(data, binary.BigEndian)
	}
	data = bytes.TrimPrefix(data, []byte(byteOrderMark))
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", number)
		}
	}
	return data, nil
}

func fromUTF16(data []byte, order binary.ByteOrder) []byte {
	if len(data)%2 != 0 {
		return data // Cut short: Text reports it as not being text.
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	runes := utf16.Decode(units)
	if !slices.Equal(utf16.Encode(runes), units) {
		return data // Half a character, which decoding would replace silently.
	}
	return []byte(string(runes))
}

// Resaved names the change that an editor or shell seems to have made to bytes that had to stay as they were.
// It returns "" if it sees none.
func Resaved(data []byte) string {
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		return "it is saved as UTF-16"
	case bytes.HasPrefix(data, []byte(byteOrderMark)):
		return "it starts with a byte-order mark"
	case bytes.Contains(data, []byte("\r\n")):
		return "it has CRLF line ends"
	case bytes.Contains(data, []byte("\r")):
		return "it has CR line ends"
	}
	return ""
}

// Base64 decodes base64 in either alphabet, padded or not, wrapped or not.
func Base64(text string) ([]byte, error) {
	text = strings.Join(strings.Fields(text), "")
	text = strings.NewReplacer("-", "+", "_", "/").Replace(text)
	data, err := base64.RawStdEncoding.Strict().DecodeString(strings.TrimRight(text, "="))
	if err != nil {
		return nil, errors.New("not valid base64")
	}
	return data, nil
}

// Hex decodes hexadecimal in either case, with or without "0x", colons and white space.
func Hex(text string) ([]byte, error) {
	digits := strings.ReplaceAll(strings.Join(strings.Fields(strings.ToLower(text)), ""), ":", "")
	return hex.DecodeString(strings.TrimPrefix(digits, "0x"))
}

// Beside resolves a path written inside a file against that file's folder.
func Beside(file, path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file), path)
}
