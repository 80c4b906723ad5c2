package dashboard

import (
	"errors"
	"fmt"
	"io"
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
	if r.ContentLength > maxUpload+formOverhead {
		return nil, errTooLarge
	}
	r.Body = http.MaxBytesReader(nil, r.Body, maxUpload+formOverhead)
	form, err := r.MultipartReader()
	uploads, size := map[string][]byte{}, 0
	for parts := 0; err == nil; parts++ {
		var part *multipart.Part
		// A form that is cut short wraps io.EOF, and a whole one ends with it bare.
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
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, errTooLarge
	}
	return nil, badRequest("The files did not arrive whole (%v). Send them again.", err)
}
