package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/ingest/client"
	"github.com/rollcall-log/rollcall/ingest/failover"
	"github.com/rollcall-log/rollcall/internal/dial"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/policy"
	rollcallv1 "github.com/rollcall-log/rollcall/proto/rollcall/v1"
)

func connect(p *policy.Policy) (ingest *client.Client, hangUp func(), err error) {
	return clientOf(dial.Policy(p))
}

// connectAsGuard uses the configuration's address, unless another is given.
func connectAsGuard(config *guard.Config, address string) (ingest *client.Client, hangUp func(), err error) {
	return clientOf(dial.Dialer{TLS: config.IngestTLS()}.FrontEnds(cmp.Or(address, config.Ingest)))
}

func clientOf(conn failover.FrontEnd, err error) (*client.Client, func(), error) {
	if err != nil {
		return nil, nil, err
	}
	return client.New(conn), func() { conn.Close() }, nil
}

func isRefusal(err error) bool {
	_, ok := errors.AsType[*client.RefusedError](err)
	return ok
}

// aboutKey names the key that the log refused as its operator would list it, since it may be the wrong file.
func aboutKey(err error, key *keyfile.Key) error {
	if refused, ok := errors.AsType[*client.RefusedError](err); ok && refused.Reason == rollcallv1.RefusalReason_REFUSAL_REASON_UNAUTHORIZED {
		return fmt.Errorf("%w. Check that --key is the provider's; it holds %s", err, key.VerifierKey)
	}
	return err
}
