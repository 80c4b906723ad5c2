// Package unwrap takes certificates, revocation lists and JSON out of the forms in which vendors send them and
// people save them. Audits rest on what it finds in logged collateral, so to read more or less changes their rules.
package unwrap

import (
	"bytes"
	"encoding/asn1"
	"encoding/pem"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/rollcall-log/rollcall/internal/userfile"
)

// The limits on the collateral of one document.
const (
	MaxFiles    = 256
	MaxFileSize = 1 << 20
)

// maxWrappings allows for a cache's hexadecimal, saved as base64.
const maxWrappings = 2

// CheckLimits refuses collateral that is too much to read.
func CheckLimits(files [][]byte) error {
	if len(files) > MaxFiles {
		return fmt.Errorf("there are %d collateral files, over the limit of %d; give only those for this evidence", len(files), MaxFiles)
	}
	if slices.ContainsFunc(files, func(file []byte) bool { return len(file) > MaxFileSize }) {
		return fmt.Errorf("a collateral file is over the limit of %d bytes; leave it out", MaxFileSize)
	}
	return nil
}

// File returns the DER values of a file of DER or PEM, in order, or else the text of one that starts as a JSON
// object does. Any of these may be in hexadecimal or base64, and PEM may be URL-encoded, as in a response's header.
// It returns neither for any other file, and checks nothing of what it returns.
func File(file []byte) (values [][]byte, object []byte) {
	for range maxWrappings + 1 {
		// A sequence with a long-form length, which is how any certificate starts and no UTF-8 text can.
		if len(file) > 1 && file[0] == 0x30 && file[1]&0xfc == 0x80 {
			return splitDER(file), nil
		}
		text, err := userfile.Text(file)
		if err != nil {
			return splitPEM(file), nil // Padded with zeros, perhaps: the blocks may still be whole.
		}
		// Intel's signed JSON is one line of ASCII, so this leaves it as it was signed.
		switch text = bytes.TrimSpace(text); {
		case bytes.HasPrefix(text, []byte("{")):
			return nil, text
		case bytes.Contains(text, []byte("-----BEGIN ")):
			return splitPEM(text), nil
		}
		file = decode(string(text))
	}
	return nil, nil
}

func splitDER(file []byte) (values [][]byte) {
	for {
		var value asn1.RawValue
		var err error
		if file, err = asn1.Unmarshal(file, &value); err != nil || value.Tag != asn1.TagSequence {
			return values
		}
		values = append(values, value.FullBytes)
	}
}

func splitPEM(text []byte) (values [][]byte) {
	// A marker follows a header's name, or another marker where files without a final line end were joined.
	text = bytes.ReplaceAll(text, []byte("-----BEGIN "), []byte("\n-----BEGIN "))
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		values = append(values, block.Bytes)
	}
	return values
}

// decode returns nil for text in none of the encodings.
func decode(text string) []byte {
	if strings.Contains(text, "-----BEGIN%20") {
		chain, _ := url.PathUnescape(text)
		return []byte(chain)
	}
	if data, err := userfile.Hex(text); err == nil {
		return data
	}
	data, _ := userfile.Base64(text)
	return data
}
