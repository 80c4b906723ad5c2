package mysqls3

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rollcall-log/rollcall/internal/testkit"
	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/log/internal/engine"
)

const testAccessKey, testSecretKey = "AKIDTEST", "s3cr3t"

func bucketAt(t *testing.T, handler http.HandlerFunc) *bucket {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return testkit.Must(newBucket(Bucket{Endpoint: server.URL, Region: "us-east-1", Name: "tiles", AccessKey: testAccessKey, SecretKey: testSecretKey},
		engine.Secrets{testAccessKey, testSecretKey}))
}

func TestAServiceThatIgnoresConditionsIsRefused(t *testing.T) {
	b := bucketAt(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			fmt.Fprint(w, "<ListBucketResult></ListBucketResult>")
		}
	})
	if err := b.check(t.Context()); err == nil || !strings.Contains(err.Error(), "does not honour If-Match") || errors.Is(err, log.ErrUnreachable) {
		t.Fatalf("got %v", err)
	}
}

func TestRefusalsAreExplainedWithoutTheKeys(t *testing.T) {
	for code, says := range map[string]string{"AccessDenied": "denies access", "SignatureDoesNotMatch": "refuses the secret key", "Unheard": ""} {
		b := bucketAt(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s %s</Message></Error>", code, testAccessKey, testSecretKey)
		})
		err := b.check(t.Context())
		if text := fmt.Sprint(err); !strings.Contains(text, cmp.Or(says, "[secret] [secret]")) || errors.Is(err, log.ErrUnreachable) != (says == "") ||
			strings.Contains(text, testAccessKey) || strings.Contains(text, testSecretKey) {
			t.Errorf("%s: got %v", code, err)
		}
	}
}
