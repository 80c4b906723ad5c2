package amd

import (
	"context"
	"net/http"
	"time"

	"github.com/rollcall-log/rollcall/internal/collateral/web"
)

// The service takes about one request for the same certificate in ten seconds.
const defaultWait = 10 * time.Second

type service struct {
	client *http.Client
	base   string
}

func (s service) get(ctx context.Context, route string) ([]byte, error) {
	body, _, err := web.Get(ctx, s.client, s.base+"/"+route, func(int) time.Duration { return defaultWait })
	return body, err
}
