// Package dial connects to a log's ingest service.
package dial

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"github.com/rollcall-log/rollcall/ingest/failover"
	"github.com/rollcall-log/rollcall/internal/socket"
	"github.com/rollcall-log/rollcall/internal/userfile"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
	"github.com/rollcall-log/rollcall/policy"
)

// PingInterval is how often a client checks a silent connection. Servers must allow it.
const PingInterval = 10 * time.Second

// Ingest returns a connection to HOST:PORT that is made on first use, and made again whenever it breaks.
// It is not encrypted unless an option says so: all that it carries is signed, and public once logged.
func Ingest(address string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	// A URL without a port splits too, after its scheme.
	_, port, _ := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return nil, fmt.Errorf("the ingest address %q must be HOST:PORT or tls://HOST:PORT, such as 127.0.0.1:8081", address)
	}
	return grpc.NewClient("passthrough:///"+address, append([]grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		// gRPC's default backs off for up to two minutes, while a guard's window fills.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.5, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 10 * time.Second,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: PingInterval, Timeout: PingInterval}),
	}, options...)...)
}

// A Dialer connects to the front ends of a log.
type Dialer struct {
	// TLS is for addresses that start with tls://. If it is nil, the system's authorities are trusted.
	TLS *tls.Config
	// Network, if set, allows vsock:CID:PORT.
	Network *socket.Network
}

// FrontEnds takes addresses with commas between them, and fails over from one to the next.
func (d Dialer) FrontEnds(list string) (failover.FrontEnd, error) {
	addresses := strings.Split(list, ",")
	if len(addresses) > yamlfile.MaxFrontEnds {
		return nil, fmt.Errorf("%d ingest addresses are over the limit of %d", len(addresses), yamlfile.MaxFrontEnds)
	}
	var conns []failover.FrontEnd
	for _, address := range addresses {
		conn, err := d.one(strings.TrimSpace(address))
		if err != nil {
			for _, conn := range conns {
				err = errors.Join(err, conn.Close())
			}
			return nil, err
		}
		conns = append(conns, conn)
	}
	return failover.New(conns...), nil
}

func (d Dialer) one(address string) (*grpc.ClientConn, error) {
	var options []grpc.DialOption
	address, secure := yamlfile.CutTLS(address)
	if secure {
		options = append(options, grpc.WithTransportCredentials(credentials.NewTLS(d.TLS)))
	}
	switch {
	case !socket.IsVsock(address):
		return Ingest(address, options...)
	case d.Network == nil:
		return nil, fmt.Errorf("%s leads to the log only from inside an enclave; give --ingest with the log's HOST:PORT", address)
	}
	// gRPC needs a target that looks like a host.
	return Ingest("localhost:80", append(options, grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
		return d.Network.Dial(ctx, address)
	}))...)
}

// Policy connects to where a policy says to submit, with the certificates that it names.
func Policy(p *policy.Policy) (failover.FrontEnd, error) {
	if p.Ingest == "" {
		return nil, errors.New(`the policy does not say where to submit; add "ingest" under "log", or give --ingest`)
	}
	files, config := p.IngestTLS, &tls.Config{MinVersion: tls.VersionTLS12}
	if files.CAFile != "" {
		var err error
		if config.RootCAs, err = userfile.ReadRoots(files.CAFile); err != nil {
			return nil, fmt.Errorf(`the policy's "ingest_tls": %w`, err)
		}
	}
	if files.Certificate != "" {
		pair, err := userfile.ReadKeyPair(files.Certificate, files.Key)
		if err != nil {
			return nil, fmt.Errorf(`the policy's "ingest_tls": %w`, err)
		}
		// A monitor outlives a short-lived certificate. While a renewal is half done, the first one is tried.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			if renewed, err := userfile.ReadKeyPair(files.Certificate, files.Key); err == nil {
				return &renewed, nil
			}
			return &pair, nil
		}
	}
	return Dialer{TLS: config}.FrontEnds(p.Ingest)
}
