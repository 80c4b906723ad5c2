// Package about is the file in which a log describes itself to a new verifier: its key, its witnesses and where to
// submit. Nothing signs it, since a reader who knew the key would not need it. It is a suggestion, and no more.
package about

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/weburl"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
	"github.com/rollcall-log/rollcall/policy"
)

const (
	// Path is where the file is, beside the log's checkpoint.
	Path = "rollcall.json"
	// MaxSize has room for the largest log policy.
	MaxSize = 1 << 20

	formatPrefix = "rollcall-log/"
	format       = formatPrefix + "1"
)

// A Log is what a log says of itself.
type Log struct {
	Policy *policy.Log
	// Ingest is HOST:PORT, or :PORT on the host from which the log is read, or "". The first two may follow tls://.
	Ingest string
}

type file struct {
	Format    string `json:"format"`
	LogPolicy string `json:"log_policy"`
	Ingest    string `json:"ingest,omitempty"`
}

// Marshal returns the file. It leaves out comments, and each witness's URL that could hold a password or a token.
func Marshal(l *policy.Log, ingest string) []byte {
	text := WithURLs(l, func(policy.Witness, *url.URL) bool { return true })
	// Strings always encode once invalid UTF-8 is allowed.
	data, _ := json.Marshal(file{format, text, ingest}, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	return append(data, '\n')
}

// WithURLs is [policy.Log.Marshal] with those witnesses' URLs that hold no secret, and that keep accepts.
func WithURLs(l *policy.Log, keep func(policy.Witness, *url.URL) bool) string {
	text := "\n" + string(l.Marshal())
	for _, w := range l.Witnesses() {
		u, err := weburl.ParseBare(w.URL)
		if err != nil {
			continue
		}
		if line := fmt.Sprintf("\nwitness %s %s", w.Name, w.Key); keep(w, u) {
			text = strings.Replace(text, line+"\n", line+" "+w.URL+"\n", 1)
		}
	}
	return text[1:]
}

// Parse reads the file. It skips unknown members, so that a later release may add some.
func Parse(data []byte) (*Log, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("it is over the limit of %d bytes", MaxSize)
	}
	text, err := userfile.Text(data)
	if err != nil {
		return nil, err
	}
	var f file
	switch err := json.Unmarshal(text, &f); {
	case strings.HasPrefix(f.Format, formatPrefix) && f.Format != format:
		return nil, fmt.Errorf("its format %.40q %w", f.Format, entry.ErrUnsupported)
	case err != nil || f.Format != format:
		return nil, fmt.Errorf(`it is not a JSON object with "format": %q`, format)
	}
	l := &Log{Ingest: f.Ingest}
	if l.Policy, err = policy.ParseLog([]byte(f.LogPolicy)); err != nil {
		return nil, fmt.Errorf("its log policy: %w", err)
	}
	if err := CheckIngest(l.Ingest); err != nil && l.Ingest != "" {
		return nil, err
	}
	return l, nil
}

var plainHost = regexp.MustCompile(`^[0-9A-Za-z._:-]{0,253}$`)

// CheckIngest accepts HOST:PORT and :PORT, in ASCII, after tls:// or not.
func CheckIngest(address string) error {
	address, _ = yamlfile.CutTLS(address)
	host, port, err := net.SplitHostPort(address)
	if n, badPort := strconv.ParseUint(port, 10, 16); err != nil || badPort != nil || n == 0 || !plainHost.MatchString(host) {
		return errors.New("an ingest address is HOST:PORT or tls://HOST:PORT, with a host name in ASCII and a port other than 0")
	}
	return nil
}
