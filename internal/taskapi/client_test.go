package taskapi

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"unicode"
)

const anID = "0123456789ab-0123456789abcdef0123456789abcdef"

// A guard gives one answer to every request.
type guard struct {
	status int
	body   io.Reader
}

func (g guard) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: g.status, Body: io.NopCloser(g.body)}, nil
}

func answering(status int, body io.Reader) *http.Client {
	return &http.Client{Transport: guard{status, body}}
}

// A task's requests go under the URL that was given, whatever the guard says, and a refusal is safe to print.
func FuzzBegin(f *testing.F) {
	f.Add(200, `{"id":"`+anID+`","mcp_url":"http://elsewhere.example/mcp","manifest":{}}`)
	f.Add(200, `{"id":"../../other"}`)
	f.Add(403, `{"error":{"code":"no_task_type","message":"No.\u001b[2J\nverified","Status":200}}`)
	f.Add(502, "<html>")
	f.Fuzz(func(t *testing.T, status int, reply string) {
		task, err := Begin(t.Context(), answering(status, strings.NewReader(reply)), "http://localhost", "Hello")
		if refused, ok := errors.AsType[*Refusal](err); ok && refused.Status != status {
			t.Errorf("status %d became %d", status, refused.Status)
		}
		if err != nil {
			if strings.ContainsFunc(err.Error(), unicode.IsControl) {
				t.Errorf("the error is %q", err)
			}
			return
		}
		joined, err := Join(nil, task.MCPURL)
		if status != http.StatusOK || err != nil || joined.ID != task.ID || joined.url != "http://localhost"+Path+"/"+task.ID {
			t.Errorf("status %d gave a task at %q: %v", status, task.MCPURL, err)
		}
	})
}

// No error shows the id of a task that was joined.
func FuzzJoin(f *testing.F) {
	f.Add("http://localhost" + Path + "/" + anID + MCPSuffix)
	f.Add(" https://localhost/base" + Path + "/" + anID + MCPSuffix + "/\r\n")
	f.Add("localhost" + Path + "/" + anID + MCPSuffix)
	f.Fuzz(func(t *testing.T, address string) {
		task, err := Join(&http.Client{Transport: down{}}, address)
		if err == nil {
			if _, err = task.File(t.Context()); !strings.Contains(address, task.url) || err == nil || strings.Contains(err.Error(), task.ID) {
				t.Errorf("asking %q gave %v", task.url, err)
			}
		} else if strings.Contains(err.Error(), anID) {
			t.Error(err)
		}
	})
}

type down struct{}

func (down) RoundTrip(*http.Request) (*http.Response, error) { return nil, io.ErrClosedPipe }

type spaces struct{}

func (spaces) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = ' '
	}
	return len(p), nil
}

func TestLargestFile(t *testing.T) {
	fetch := func(size int64) ([]byte, error) {
		return (&Task{client: answering(200, io.LimitReader(spaces{}, size)), url: "http://localhost"}).File(t.Context())
	}
	if file, err := fetch(256 << 20); err != nil || len(file) != 256<<20 {
		t.Errorf("got %d bytes and %v", len(file), err)
	}
	if _, err := fetch(256<<20 + 1); err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Error(err)
	}
}
