package mysqls3

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// check tries all that a log needs of the bucket. Some services ignore the conditions of a write, and on those a
// slow front end could put the checkpoint back.
func (b *bucket) check(ctx context.Context) error {
	file := ".state/probe-" + rand.Text()
	// Without the right to list, S3 will not say that an object is missing.
	_, err := b.list(ctx, file)
	if err == nil {
		err = b.swap(ctx, file, nil, []byte("1"))
	}
	if err != nil {
		return b.explain(err)
	}
	again, other := b.swap(ctx, file, nil, []byte("2")), b.swap(ctx, file, aws.String(`"00000000000000000000000000000000"`), []byte("3"))
	_, err = b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: b.key(file)})
	for _, outcome := range []error{again, other} {
		if outcome == nil || codeOf(outcome) == "NotImplemented" {
			return fmt.Errorf("the S3 service of the bucket %q does not honour If-Match and If-None-Match on writes, "+
				"so the checkpoint could go back; upgrade it, or use another", b.name)
		} else if !lostRace(outcome) {
			err = cmp.Or(err, outcome)
		}
	}
	return b.explain(err)
}

func (b *bucket) explain(err error) error {
	advice, ok := map[string]string{
		"NoSuchBucket":                 "does not exist; make it first",
		"InvalidAccessKeyId":           "does not know the access key",
		"SignatureDoesNotMatch":        "refuses the secret key",
		"AccessDenied":                 "denies access; the key must be allowed to list the bucket, and to get, put and delete its objects",
		"PermanentRedirect":            "is at another endpoint",
		"AuthorizationHeaderMalformed": "is in another region",
	}[codeOf(err)]
	if !ok {
		return b.secrets.Temporary("S3", err)
	}
	return fmt.Errorf("the S3 bucket %q %s (%s)", b.name, advice, codeOf(err))
}
