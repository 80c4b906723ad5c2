package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/rollcall-log/rollcall/internal/about"
	"github.com/rollcall-log/rollcall/internal/secure"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/weburl"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
	"github.com/rollcall-log/rollcall/log/storage"
	"github.com/rollcall-log/rollcall/log/storage/mysqls3"
	"github.com/rollcall-log/rollcall/log/storage/trillian"
)

// Storage says where a log is kept that several front ends can share. With neither field set, it is in a folder.
// docs/backends.md lists the keys.
type Storage struct {
	MySQLS3  *mysqls3.Config
	Trillian *trillian.Config
}

// Shared is false for a folder.
func (s Storage) Shared() bool { return s != Storage{} }

// Open returns nil for a folder.
func (s Storage) Open(ctx context.Context, origin string) (storage.Backend, error) {
	switch {
	case s.MySQLS3 != nil:
		return mysqls3.Open(ctx, *s.MySQLS3)
	case s.Trillian != nil:
		cfg := *s.Trillian
		cfg.Origin = origin
		return trillian.Open(ctx, cfg)
	}
	return nil, nil
}

// No error here repeats a value, since people paste connection strings and keys into any field.
func loadStorage(doc yamlfile.Value) (s Storage) {
	if !doc.Has("storage") {
		return s
	}
	v := doc.Need("storage").Keys("mysql", "s3", "trillian", "postgresql")
	onS3, onTrillian := v.Has("mysql") || v.Has("s3"), v.Has("trillian") || v.Has("postgresql")
	switch {
	case onS3 == onTrillian:
		v.Fail(`must have either "mysql" and "s3", or "trillian" and "postgresql"; for a folder, leave it out`)
	case onS3:
		s.MySQLS3 = &mysqls3.Config{MySQL: loadDatabase(v.Need("mysql")), S3: loadBucket(v.Need("s3"))}
	default:
		t := v.Need("trillian").Keys("address", "tree_id", "tls", "ca_file", "cert_file", "key_file")
		s.Trillian = &trillian.Config{Address: serviceAddress(t.Need("address")), TreeID: int64(t.Get("tree_id").Uint(0, 1, math.MaxInt64)),
			PostgreSQL: loadDatabase(v.Need("postgresql"))}
		s.Trillian.TLS = serviceTLS(t, s.Trillian.Address)
	}
	return s
}

var (
	plainName  = regexp.MustCompile(`^[0-9A-Za-z_$.-]{1,64}$`)
	userName   = regexp.MustCompile(`^[0-9A-Za-z_$.@-]{1,128}$`)
	bucketName = regexp.MustCompile(`^[0-9a-z][0-9a-z.-]{1,61}[0-9a-z]$`)
	prefixPath = regexp.MustCompile(`^/?([0-9A-Za-z_-][0-9A-Za-z._-]*(/|$))*$`)
)

func matching(v yamlfile.Value, pattern *regexp.Regexp, want string) string {
	if v.Present() && (len(v.Text()) > 512 || !pattern.MatchString(v.Text())) {
		v.Fail("must be %s", want)
	}
	return v.Text()
}

func loadDatabase(v yamlfile.Value) storage.Database {
	refuseInline(v, "password")
	v.Keys("address", "database", "user", "password_file", "password_env", "tls", "ca_file", "cert_file", "key_file")
	db := storage.Database{
		Address:  serviceAddress(v.Need("address")),
		Name:     matching(v.Need("database"), plainName, "a name of up to 64 letters, digits and _$.-"),
		User:     matching(v.Need("user"), userName, "a name of up to 128 letters, digits and _$.@-, without the password"),
		Password: loadSecret(v, "password", false),
	}
	db.TLS = serviceTLS(v, db.Address)
	return db
}

func loadBucket(v yamlfile.Value) mysqls3.Bucket {
	refuseInline(v, "access_key", "secret_key")
	v.Keys("endpoint", "region", "bucket", "prefix", "access_key_file", "access_key_env", "secret_key_file", "secret_key_env",
		"tls", "ca_file", "cert_file", "key_file")
	b := mysqls3.Bucket{
		Region:    "us-east-1",
		Name:      matching(v.Need("bucket"), bucketName, `a bucket's name alone, of up to 63 characters in lower case; a folder in it goes under "prefix"`),
		Prefix:    matching(v.Get("prefix"), prefixPath, "a path of up to 512 letters, digits and ._-, such as logs/2027"),
		AccessKey: loadSecret(v, "access_key", true),
		SecretKey: loadSecret(v, "secret_key", true),
	}
	if v.Get("region").Present() {
		b.Region = strings.ToLower(matching(v.Get("region"), plainName, "a name of up to 64 characters, such as eu-west-1"))
	}
	endpoint := v.Need("endpoint")
	u, err := weburl.ParseBare(endpoint.Text())
	if err == nil && strings.Trim(u.Path, "/") != "" {
		err = errors.New("it must have no path")
	}
	if err != nil {
		endpoint.Fail("must be like https://s3.eu-west-1.amazonaws.com, without a user, a bucket or a query: %w", err)
		return b
	}
	b.Endpoint = (&url.URL{Scheme: u.Scheme, Host: u.Host}).String()
	switch encrypted := u.Scheme == "https"; {
	case v.Get("tls").Present() && v.Get("tls").Bool() != encrypted:
		v.Get("tls").Fail("contradicts the endpoint's scheme; change one of them")
	case !encrypted && !v.Get("tls").Present() && !secure.IsLoopback(u.Hostname()):
		endpoint.Fail(`is beyond this machine and not encrypted; use https, or add "tls: false" if the network is trusted`)
	default:
		b.TLS = clientTLS(v, encrypted)
	}
	return b
}

func serviceAddress(v yamlfile.Value) string {
	if _, scheme := yamlfile.CutTLS(v.Text()); scheme || about.CheckIngest(v.Text()) != nil || strings.HasPrefix(v.Text(), ":") {
		v.Fail("must be HOST:PORT alone, in ASCII, without a scheme, a user or a password")
	}
	return v.Text()
}

// serviceTLS encrypts what leaves the machine, unless told not to.
func serviceTLS(v yamlfile.Value, address string) *tls.Config {
	if v.Get("tls").Present() {
		return clientTLS(v, v.Get("tls").Bool())
	}
	host, _, _ := net.SplitHostPort(address)
	return clientTLS(v, !secure.IsLoopback(host) || v.Has("ca_file") || v.Has("cert_file"))
}

func clientTLS(v yamlfile.Value, encrypted bool) *tls.Config {
	hasCertificate := v.Has("cert_file") || v.Has("key_file")
	if !encrypted {
		if v.Has("ca_file") || hasCertificate {
			v.Fail("names certificates, but its connection is not encrypted; turn TLS on, or remove them")
		}
		return nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	var err error
	if v.Has("ca_file") && v.Err() == nil {
		config.RootCAs, err = userfile.ReadRoots(v.Need("ca_file").Path())
		v.Get("ca_file").Check(err)
	}
	if hasCertificate {
		certificate, err := userfile.ReadKeyPair(v.Need("cert_file").Path(), v.Need("key_file").Path())
		v.Get("cert_file").Check(err)
		config.Certificates = []tls.Certificate{certificate}
	}
	return config
}

func refuseInline(v yamlfile.Value, secrets ...string) {
	for _, name := range secrets {
		if v.Has(name) {
			v.Get(name).Fail("does not belong in this file; name a file that holds it with %q, or a variable with %q", name+"_file", name+"_env")
		}
	}
}

// loadSecret takes the one line in a file or a variable. Unlike a key for an HTTP header, it may hold any character.
func loadSecret(v yamlfile.Value, name string, needed bool) storage.Secret {
	file, variable := name+"_file", name+"_env"
	var source yamlfile.Value
	var text string
	switch {
	case v.Has(file) && v.Has(variable):
		v.Get(variable).Fail("and %q are both set; keep one", file)
		return ""
	case v.Has(file):
		source = v.Need(file)
		data, err := userfile.ReadText(source.Path(), userfile.MaxSecretSize)
		if failed, ok := errors.AsType[*fs.PathError](err); ok {
			err = fmt.Errorf("%w; name a file that holds the secret, not the secret itself", failed.Err)
		}
		source.Check(err)
		text = string(data)
	case v.Has(variable):
		source = v.Need(variable)
		if text = os.Getenv(source.Text()); text == "" {
			source.Fail(`names a variable that is not set; give its name, without "$", and not the secret itself`)
		}
	case needed:
		v.Fail("needs %q or %q", file, variable)
		return ""
	default:
		return ""
	}
	if text = strings.TrimSpace(text); text == "" || len(text) > userfile.MaxSecretSize || strings.ContainsAny(text, "\r\n\x00") {
		source.Fail("must lead to the secret alone, on one line")
	}
	return storage.Secret(text)
}
