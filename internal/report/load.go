package report

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/mod/sumdb/note"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/userfile"
)

// Load reads a file of any kind. It checks the signature under the key that the document names, and that the file
// shows what the document holds. If another release laid it out, [Checker.Check] says that this was left open.
func Load(path string) (*Document, error) {
	file, err := userfile.Read(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	d, err := parse(file)
	if err == nil {
		return d, nil
	}
	if text, unreadable := userfile.Text(file); unreadable == nil {
		cause := userfile.Resaved(file)
		if trimmed := append(bytes.TrimSpace(text), '\n'); !bytes.Equal(trimmed, text) && cause == "" {
			cause = "it has gained or lost white space at its start or end"
		}
		if _, stillWrong := parse(append(bytes.TrimSpace(text), '\n')); cause != "" && stillWrong == nil {
			return nil, fmt.Errorf("%s is not as it was signed: %s; get the original, and save it byte for byte", path, cause)
		} else if cause != "" {
			err = stillWrong
		}
	}
	return nil, fmt.Errorf("%s: %w", path, err)
}

func parse(file []byte) (*Document, error) {
	at := slices.IndexFunc(Kinds, func(k *Kind) bool { return bytes.HasPrefix(file, []byte(k.start)) })
	if at < 0 {
		return nil, errors.New(`it is not a file that "rollcall report" wrote, or another program has saved it since; get the original`)
	}
	k := Kinds[at]
	tampered := func(how string) error {
		return fmt.Errorf("%w, or saved again by a browser, an editor or a spreadsheet: %s", ErrTampered, how)
	}
	end := bytes.LastIndex(file, []byte(k.mark))
	if end < 0 {
		return nil, tampered("its signature is missing")
	}
	body, rest := file[:end:end], string(file[end+len(k.mark):])
	signed, err := k.unseal(rest)
	if err != nil || k.seal(signed) != rest {
		return nil, tampered("its signature is damaged, or something follows it")
	}
	if !bytes.HasPrefix(signed, []byte(k.statement(body))) && bytes.HasPrefix(signed, []byte(format+"\n")) {
		return nil, tampered("it is not the file that was signed")
	}
	data, err := k.data(body)
	if err != nil {
		return nil, tampered("its data is damaged")
	}
	d, err := decodeDocument(data)
	if errors.Is(err, entry.ErrUnsupported) || errors.Is(err, errTooManyItems) {
		return nil, err
	} else if err != nil {
		return nil, tampered("its data is damaged: " + err.Error())
	}
	if !signedBy(signed, d.Signer, k.statement(body)) {
		return nil, tampered("its signature is not that of the key that it names")
	}
	if digest, err := d.Report.Digest(); err != nil || digest != d.Digest {
		return nil, fmt.Errorf("%w by its signer: its digest is not that of its report", ErrTampered)
	}
	if d.foreignLayout = d.Layout != currentLayout && k != jsonKind; d.foreignLayout {
		return d, nil
	}
	if shown, err := k.body(d); err != nil || !bytes.Equal(shown, body) {
		return nil, fmt.Errorf("%w by its signer: from line %d on, it shows something else than the data that it holds", ErrTampered, firstDifference(shown, body))
	}
	return d, nil
}

// signedBy accepts one signature in one spelling, so that no byte of a file can change.
func signedBy(signed []byte, key, statement string) bool {
	verifier, err := note.NewVerifier(key)
	if err != nil {
		return false
	}
	n, err := note.Open(signed, note.VerifierList(verifier))
	if err != nil {
		return false
	}
	_, err = base64.StdEncoding.Strict().DecodeString(n.Sigs[0].Base64)
	return err == nil && string(signed) == fmt.Sprintf("%s\n— %s %s\n", statement, verifier.Name(), n.Sigs[0].Base64)
}

func firstDifference(a, b []byte) (line int) {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return 1 + bytes.Count(a[:n], []byte("\n"))
}
