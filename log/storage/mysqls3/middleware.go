package mysqls3

import (
	"context"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go/middleware"

	"github.com/rollcall-log/rollcall/log/internal/engine"
)

// amend sees every request, Tessera's too.
func amend(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
	switch request := in.Parameters.(type) {
	case *s3.PutObjectInput:
		if strings.Contains(aws.ToString(request.CacheControl), "immutable") {
			request.CacheControl = aws.String(engine.CacheTiles)
		}
	case *s3.DeleteObjectsInput:
		// S3 refuses an empty list, so Tessera's collector would stop for good at a bundle that never had parts.
		if len(request.Delete.Objects) == 0 {
			return middleware.InitializeOutput{Result: &s3.DeleteObjectsOutput{}}, middleware.Metadata{}, nil
		}
	}
	return next.HandleInitialize(ctx, in)
}

// tesseraOptions puts Tessera's files under the prefix. If Tessera is told the prefix, it adds it twice when it
// writes a tile again after a crash, and the log never grows from there.
func (b *bucket) tesseraOptions(o *s3.Options) {
	b.options(o)
	o.APIOptions = append(o.APIOptions, func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("prefix", b.addPrefix), middleware.Before)
	})
}

// addPrefix leaves deletions alone, since their keys come from a listing.
func (b *bucket) addPrefix(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
	switch request := in.Parameters.(type) {
	case *s3.GetObjectInput:
		request.Key = b.key(*request.Key)
	case *s3.PutObjectInput:
		request.Key = b.key(*request.Key)
	case *s3.ListObjectsV2Input:
		request.Prefix = b.keysUnder(*request.Prefix)
	}
	return next.HandleInitialize(ctx, in)
}
