package mysqls3

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"

	"github.com/rollcall-log/rollcall/log"
	"github.com/rollcall-log/rollcall/log/internal/engine"
	"github.com/rollcall-log/rollcall/log/storage"
)

const (
	answerTimeout = 10 * time.Second
	fileTimeout   = 2 * time.Minute
	// maxRaces bounds how often an update may lose to other front ends before it pauses.
	maxRaces = 8
)

// A Bucket says where the tiles go. Its keys are the only credentials that are ever used: no variable, profile or
// metadata service is consulted.
type Bucket struct {
	// Endpoint is the service's URL, without the bucket.
	Endpoint, Region, Name string
	// Prefix, if set, is the folder in the bucket that holds the log.
	Prefix               string
	AccessKey, SecretKey storage.Secret
	// TLS may be nil, for the system's roots.
	TLS *tls.Config
}

type bucket struct {
	name, prefix string
	secrets      engine.Secrets
	http         *http.Client
	sdk          aws.Config
	options      func(*s3.Options)
	client       *s3.Client
}

func newBucket(cfg Bucket, secrets engine.Secrets) (*bucket, error) {
	endpoint, err := url.Parse(cfg.Endpoint)
	if err != nil || endpoint.Host == "" || cfg.Region == "" || cfg.Name == "" || cfg.AccessKey == "" || cfg.SecretKey == "" {
		return nil, errors.New("S3 needs an endpoint's URL, a region, a bucket, an access key and a secret key")
	}
	b := &bucket{name: cfg.Name, prefix: strings.Trim(cfg.Prefix, "/"), secrets: secrets, http: &http.Client{
		Timeout:       fileTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSClientConfig: cfg.TLS,
			TLSHandshakeTimeout: answerTimeout, ResponseHeaderTimeout: answerTimeout, IdleConnTimeout: 15 * time.Second,
			MaxIdleConnsPerHost: 64, DisableCompression: true,
		},
	}}
	b.sdk = aws.Config{
		Region: cfg.Region, BaseEndpoint: &cfg.Endpoint, HTTPClient: b.http,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: string(cfg.AccessKey), SecretAccessKey: string(cfg.SecretKey)}, nil
		}),
		// Callers try again, so the SDK need only get over a connection that has gone stale.
		Retryer: func() aws.Retryer {
			return retry.NewStandard(func(o *retry.StandardOptions) {
				o.MaxAttempts, o.MaxBackoff, o.RateLimiter = 2, 100*time.Millisecond, ratelimit.None
			})
		},
		// The tree checks every byte, and not every S3 service knows the newer checksums.
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired,
		ResponseChecksumValidation: aws.ResponseChecksumValidationWhenRequired,
	}
	b.options = func(o *s3.Options) {
		o.UsePathStyle = !strings.HasSuffix(endpoint.Hostname(), ".amazonaws.com")
		o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
			return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("rollcall", amend), middleware.Before)
		})
	}
	b.client = s3.NewFromConfig(b.sdk, b.options)
	return b, nil
}

func (b *bucket) keysUnder(prefix string) *string {
	return aws.String(strings.TrimPrefix(b.prefix+"/"+prefix, "/"))
}

func (b *bucket) key(file string) *string { return aws.String(path.Join(b.prefix, file)) }

func codeOf(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return ""
}

// lostRace reports whether a conditional write found another object than it expected.
func lostRace(err error) bool {
	code := codeOf(err)
	return code == "PreconditionFailed" || code == "ConditionalRequestConflict" || code == "NoSuchKey"
}

func (b *bucket) get(ctx context.Context, file string) (*s3.GetObjectOutput, error) {
	object, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: b.key(file)})
	if codeOf(err) == "NoSuchKey" {
		return nil, &fs.PathError{Op: "get", Path: file, Err: fs.ErrNotExist}
	}
	return object, b.secrets.Temporary("S3", err)
}

func (b *bucket) Open(ctx context.Context, file string) (io.ReadCloser, int64, error) {
	object, err := b.get(ctx, file)
	if err != nil {
		return nil, 0, err
	}
	return object.Body, aws.ToInt64(object.ContentLength), nil
}

func (b *bucket) ReadFile(ctx context.Context, file string, limit int) ([]byte, error) {
	data, _, err := b.read(ctx, file, limit)
	return data, err
}

func (b *bucket) read(ctx context.Context, file string, limit int) (data []byte, etag *string, err error) {
	object, err := b.get(ctx, file)
	if err != nil {
		return nil, nil, err
	}
	defer object.Body.Close()
	if data, err = io.ReadAll(io.LimitReader(object.Body, int64(limit)+1)); err != nil {
		return nil, nil, b.secrets.Temporary("S3", err)
	}
	if len(data) > limit {
		return nil, nil, &log.TileError{Path: file}
	}
	return data, object.ETag, nil
}

// object has the headers with which the bucket, or a CDN before it, will serve a file.
func (b *bucket) object(file string, data []byte) *s3.PutObjectInput {
	kind, caching := "text/plain; charset=utf-8", "no-store"
	if strings.HasPrefix(file, "tile/") {
		kind, caching = "application/octet-stream", engine.CacheTiles
	} else if path.Ext(file) == ".json" {
		kind = "application/json"
	}
	return &s3.PutObjectInput{Bucket: &b.name, Key: b.key(file), Body: bytes.NewReader(data), ContentType: &kind, CacheControl: &caching}
}

// swap replaces the object that has an entity tag or, without one, makes a new object.
func (b *bucket) swap(ctx context.Context, file string, etag *string, data []byte) error {
	request := b.object(file, data)
	if request.IfMatch = etag; etag == nil {
		request.IfNoneMatch = aws.String("*")
	}
	_, err := b.client.PutObject(ctx, request)
	return err
}

func (b *bucket) Update(ctx context.Context, file string, change func([]byte) ([]byte, error)) error {
	for range maxRaces {
		old, etag, err := b.read(ctx, file, engine.MaxFileSize)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		data, err := change(old)
		if err != nil || data == nil {
			return err
		}
		if err := b.swap(ctx, file, etag, data); !lostRace(err) {
			return b.secrets.Temporary("S3", err)
		}
	}
	return b.secrets.Temporary("S3", fmt.Errorf("other front ends keep changing %s", file))
}

// list returns the names of up to 1,000 files that start with a prefix.
func (b *bucket) list(ctx context.Context, prefix string) (keys []*string, err error) {
	page, err := b.client.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: b.keysUnder(prefix)})
	if err != nil {
		return nil, err
	}
	for _, object := range page.Contents {
		keys = append(keys, object.Key)
	}
	return keys, nil
}
