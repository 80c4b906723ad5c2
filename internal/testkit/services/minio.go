package services

import (
	"context"
	"crypto/rand"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// AccessKey goes with Password. It too must not show in any output.
const AccessKey = "AKIAROLLCALLTEST"

// MinIO is an S3 service with no bucket yet.
type MinIO struct {
	*Process
	Address, URL string
	Client       *s3.Client
}

// StartMinIO returns once the service takes requests.
func StartMinIO(t testing.TB) *MinIO {
	t.Helper()
	m := &MinIO{Address: FreeAddress(t)}
	m.URL = "http://" + m.Address
	m.Client = s3.New(s3.Options{Region: "us-east-1", BaseEndpoint: &m.URL, UsePathStyle: true, Retryer: aws.NopRetryer{},
		ResponseChecksumValidation: aws.ResponseChecksumValidationWhenRequired,
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: AccessKey, SecretAccessKey: Password}, nil
		})})
	program, home, data := find(t, "minio"), t.TempDir(), t.TempDir()
	m.Process = start(t, &Process{
		name: "MinIO", fatal: syscall.SIGKILL,
		command: func() *exec.Cmd {
			cmd := exec.Command(program, "server", "--quiet", "--address", m.Address, data)
			cmd.Env = []string{"HOME=" + home, "MINIO_ROOT_USER=" + AccessKey, "MINIO_ROOT_PASSWORD=" + Password,
				"MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CALLHOME_ENABLE=off"}
			return cmd
		},
		ready: func(ctx context.Context) error {
			_, err := m.Client.ListBuckets(ctx, &s3.ListBucketsInput{})
			return err
		},
	})
	return m
}

// NewBucket makes an empty bucket whose objects anyone may read, and returns its name.
func (m *MinIO) NewBucket() string {
	m.t.Helper()
	name := newName()
	_, err := m.Client.CreateBucket(context.Background(), &s3.CreateBucketInput{Bucket: &name})
	check(m.t, err)
	_, err = m.Client.PutBucketPolicy(context.Background(), &s3.PutBucketPolicyInput{Bucket: &name, Policy: aws.String(fmt.Sprintf(
		`{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::%s/*"}]}`, name))})
	check(m.t, err)
	return name
}

func newName() string { return "log" + strings.ToLower(rand.Text()) }
