package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/relay"
	"github.com/rollcall-log/rollcall/internal/secure"
	"github.com/rollcall-log/rollcall/internal/socket"
	"github.com/rollcall-log/rollcall/internal/spool"
)

const (
	maxRoutes      = 64
	maxConnections = 1 << 20
)

type relayFlags struct {
	routes         []string
	cids           []uint
	config         string
	configPort     uint32
	maxConnections int
	allowPlaintext bool
	idle, drain    *duration
}

func relayCommand(out *output) *cobra.Command {
	var f relayFlags
	c := &cobra.Command{
		Use:   "relay --cid CID [--config FILE] [--route FROM=TO]...",
		Short: "Connect a guard in an enclave to its host's network, over vsock",
		Long: `Runs on an enclave's host. A route is [HOST:]PORT=vsock:CID:PORT into the enclave, on loopback unless HOST is given,
or vsock:PORT=HOST:PORT out of it.

With --config it hands that file and those that it names, the enrolment key among them, to a guard that was started
with "--config vsock:CID:PORT". It prints that guard's output, keeps its spool, and on SIGTERM or SIGINT has it drain
before exiting.`,
		Args: arguments(0),
	}
	c.Flags().StringArrayVar(&f.routes, "route", nil, "a route, as `FROM=TO`; may be repeated")
	c.Flags().UintSliceVar(&f.cids, "cid", nil, "the `CID` of a guest that may connect; may be repeated")
	c.Flags().StringVar(&f.config, "config", "", "the guard's configuration `file`")
	c.Flags().Uint32Var(&f.configPort, "config-port", 7000, "the vsock `port` at which to serve it")
	c.Flags().IntVar(&f.maxConnections, "max-connections", 4096, "the `number` of connections for each route; more must wait")
	c.Flags().BoolVar(&f.allowPlaintext, "allow-plaintext", false, "let routes listen beyond loopback without --config showing TLS at their end")
	f.idle = durationFlag(c, "idle", 10*time.Minute, "close a connection that is silent for this long; keep it above the longest request")
	f.drain = durationFlag(c, "drain", time.Minute, "how long to wait for guards to stop")
	c.RunE = func(c *cobra.Command, _ []string) error {
		options, err := f.options()
		if err != nil {
			return err
		}
		options.Network, options.Report = socket.System(), func(line string) { out.notice("%s", line) }
		r, err := relay.Listen(options)
		if err != nil {
			return err
		}
		for _, route := range r.Routes() {
			out.line("relaying %s to %s", route.From, route.To)
		}
		if f.config != "" {
			out.line("serving %s at %s", f.config, options.BundleAddress)
		}
		out.object(fields{"routes": r.Routes(), "config_address": options.BundleAddress})
		return failure(r.Serve(c.Context()))
	}
	return c
}

func (f *relayFlags) options() (relay.Options, error) {
	o := relay.Options{MaxConnections: f.maxConnections, Idle: f.idle.Duration, Drain: f.drain.Duration}
	switch {
	case len(f.routes) == 0 && f.config == "":
		return o, errors.New(`give --route or --config; see "rollcall relay --help"`)
	case len(f.routes) > maxRoutes:
		return o, fmt.Errorf("there are %d routes, over the limit of %d", len(f.routes), maxRoutes)
	case o.MaxConnections < 1 || o.MaxConnections > maxConnections:
		return o, fmt.Errorf("--max-connections must be from 1 to %d", maxConnections)
	case o.Idle < time.Second || o.Drain < time.Second:
		return o, errors.New("--idle and --drain must be at least 1s")
	}
	for _, cid := range f.cids {
		// Lower ones are the host's own, through which any local user could fetch the enrolment key.
		if cid < 3 || cid >= math.MaxUint32 {
			return o, fmt.Errorf("--cid %d is not a guest's; give the one that the enclave is started with", cid)
		}
		o.Guests = append(o.Guests, uint32(cid))
	}
	guestsConnect := f.config != ""
	for _, text := range f.routes {
		route, err := relay.ParseRoute(text)
		if err != nil {
			return o, fmt.Errorf("--route: %w", err)
		}
		o.Routes, guestsConnect = append(o.Routes, route), guestsConnect || socket.IsVsock(route.From)
	}
	if guestsConnect && len(o.Guests) == 0 {
		return o, errors.New("give --cid with the enclave's context identifier, so that no other guest can connect")
	}
	if f.config == "" {
		return o, f.checkExposure(o.Routes, new(guard.Config))
	}
	o.BundleAddress, o.Bundle = fmt.Sprint("vsock:", f.configPort), func() ([]byte, error) { return guard.Bundle(f.config) }
	if err := socket.CheckListen(o.BundleAddress); err != nil {
		return o, fmt.Errorf("--config-port: %w", err)
	}
	config, err := guard.LoadConfig(f.config)
	if err != nil {
		return o, err
	}
	o.Spool = spool.Folder(config.SpoolFolder())
	_, err = o.Bundle()
	return o, cmp.Or(err, f.checkExposure(o.Routes, config))
}

// checkExposure goes by the guard's configuration, since TLS passes through the relay and ends in the enclave.
func (f *relayFlags) checkExposure(routes []relay.Route, config *guard.Config) error {
	port := func(address string) string { return address[strings.LastIndex(address, ":")+1:] }
	public, admin := config.ServesTLS()
	for _, route := range routes {
		if socket.IsVsock(route.From) || !secure.BeyondLoopback(route.From) || f.allowPlaintext {
			continue
		}
		if to := port(route.To); (!public || to != port(config.Listen)) && (!admin || to != port(config.AdminAddress())) {
			return fmt.Errorf("--route %s is beyond loopback, and no --config shows TLS at %s; set \"tls\" or \"admin_tls\" there, "+
				"or give --allow-plaintext if the network is private or a proxy in front ends TLS", route.From, route.To)
		}
	}
	return nil
}
