package dial

import (
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc"

	"github.com/rollcall-log/rollcall/ingest/failover"
	"github.com/rollcall-log/rollcall/internal/socket"
	"github.com/rollcall-log/rollcall/internal/yamlfile"
)

// several connects to the front ends in a list with commas between them, each by one, and fails over between them.
func several(list string, one func(address string) (*grpc.ClientConn, error)) (failover.FrontEnd, error) {
	addresses := strings.Split(list, ",")
	if len(addresses) > yamlfile.MaxFrontEnds {
		return nil, fmt.Errorf("%d ingest addresses are over the limit of %d", len(addresses), yamlfile.MaxFrontEnds)
	}
	var conns []failover.FrontEnd
	for _, address := range addresses {
		conn, err := one(strings.TrimSpace(address))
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

// FrontEnds is like [Ingest], and takes several addresses with commas between them.
func FrontEnds(list string) (failover.FrontEnd, error) {
	return several(list, func(address string) (*grpc.ClientConn, error) { return Ingest(address) })
}

// FrontEndsOn is the same for [IngestOn].
func FrontEndsOn(network socket.Network, list string) (failover.FrontEnd, error) {
	return several(list, func(address string) (*grpc.ClientConn, error) { return IngestOn(network, address) })
}
