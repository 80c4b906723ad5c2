package dashboard

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"slices"
)

const (
	maxUpload = 16 << 20
	// formOverhead is room for the headers of the form's parts.
	formOverhead = 64 << 10
)

var (
	uploadFields = []string{"proof", "request", "response", "messages", "reply"}
	errTooLarge  = &refusal{http.StatusRequestEntityTooLarge,
		fmt.Sprintf(`The files are over this page's limit of %d MiB. Check larger ones with "rollcall verify", or a task with "rollcall graph".`, maxUpload>>20)}
)

// readUploads holds the files in memory alone. [http.Request.ParseMultipartForm] could spill them to disk.
func readUploads(r *http.Request) (map[string][]byte, error) {
	form, err := wholeForm(r)
	uploads, size := map[string][]byte{}, 0
	for parts := 0; err == nil; parts++ {
		var part *multipart.Part
		// A malformed form wraps io.EOF, and a sound one ends with it bare.
		if part, err = form.NextPart(); err == io.EOF { //nolint:errorlint // See above.
			return uploads, nil
		} else if err != nil {
			break
		}
		if parts == len(uploadFields) || !slices.Contains(uploadFields, part.FormName()) {
			return nil, badRequest("The form has other fields than this page's. Load the page again.")
		}
		// An input without a file is sent without a name. An empty file is checked like any other.
		if part.FileName() != "" {
			uploads[part.FormName()], err = io.ReadAll(part)
			if size += len(uploads[part.FormName()]); size > maxUpload {
				return nil, errTooLarge
			}
		}
	}
	if errors.Is(err, errTooLarge) {
		return nil, err
	}
	return nil, badRequest("The files did not arrive whole (%v). Send them again.", err)
}

// wholeForm looks for the last boundary itself. A [multipart.Reader] takes a cut in a part's header for the form's
// end, and the proof would then pass without the user's own copy.
func wholeForm(r *http.Request) (*multipart.Reader, error) {
	if r.ContentLength > maxUpload+formOverhead {
		return nil, errTooLarge
	}
	kind, parameters, err := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if err != nil || kind != "multipart/form-data" {
		return nil, http.ErrNotMultipart
	}
	boundary := parameters["boundary"]
	switch body, err := io.ReadAll(io.LimitReader(r.Body, maxUpload+formOverhead+1)); {
	case err != nil:
		return nil, err
	case len(body) > maxUpload+formOverhead:
		return nil, errTooLarge
	case !bytes.HasSuffix(bytes.TrimSpace(body), []byte("\n--"+boundary+"--")):
		return nil, io.ErrUnexpectedEOF
	default:
		return multipart.NewReader(bytes.NewReader(body), boundary), nil
	}
}
