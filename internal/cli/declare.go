package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/entry"
	"github.com/rollcall-log/rollcall/guard"
	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/keyfile"
	"github.com/rollcall-log/rollcall/internal/report"
)

func declareCommand(out *output) *cobra.Command {
	var configFile, keyFile, address string
	var serial uint64
	c := &cobra.Command{
		Use:   "declare --config FILE --key FILE",
		Short: "Sign a guard's configuration and put it in the log",
		Long: `Signs a guard's configuration as a declaration, puts it in the log, and writes it to the file that the
configuration names under "declaration". The guard starts only while its configuration matches that file.`,
		Args: arguments(0),
	}
	required(c, &configFile, "config", "the guard's configuration `file`")
	required(c, &keyFile, "key", "the provider's private key `file`")
	c.Flags().StringVar(&address, "ingest", "", "the log's gRPC `address`, instead of the configuration's")
	c.Flags().Uint64Var(&serial, "serial", 0, "the declaration's `number` (default: one more than the last in its file)")
	validFor := durationFlag(c, "valid-for", 90*24*time.Hour, "how long guards may enrol under it")
	timeout := timeoutFlag(c)
	c.RunE = func(c *cobra.Command, _ []string) error {
		if validFor.Duration < 5*time.Minute {
			return errors.New("--valid-for must be at least 5m, or no guard could enrol")
		}
		config, err := guard.LoadConfig(configFile)
		if err != nil {
			return err
		}
		ingest, hangUp, err := connectAsGuard(config, address)
		if err != nil {
			return err
		}
		defer hangUp()
		key, err := keyfile.Load(keyFile)
		if err != nil {
			return err
		}
		next, err := nextSerial(config.DeclarationFile)
		if err != nil {
			return err
		}
		if !c.Flags().Changed("serial") {
			serial = next
		}
		declared, err := config.Declare(key.Private, serial, time.Now().Add(validFor.Duration))
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(c.Context(), timeout.Duration)
		defer cancel()
		inclusion, err := ingest.Publish(ctx, declared.Entry.Leaf, config.Log().Open)
		if err != nil {
			return aboutKey(err, key)
		}
		if err := declared.Save(config.DeclarationFile); err != nil {
			return fmt.Errorf("the declaration is in the log, but its file could not be saved; fix that and declare again: %w", err)
		}
		body := declared.Entry.Body.(*entry.Declaration)
		result := fields{"declaration": declared.Entry.ID, "index": inclusion.Index, "service": body.Service,
			"serial": body.Serial, "expiry": body.Expiry, "file": config.DeclarationFile}
		if body.ConfigHidden {
			shared, err := saveShared(config, declared)
			if err != nil {
				return fmt.Errorf("the declaration is in the log, but the file that opens it could not be saved; fix that and declare again: %w", err)
			}
			result["shared"] = shared
		}
		out.line("Declaration %v", declared.Entry.ID)
		out.line("is entry %d of the log: service %q, serial %d, valid until %s.", inclusion.Index, body.Service, body.Serial, moment(body.Expiry))
		out.line("The guard reads it from %s. A policy approves it by listing it under \"declarations\".", config.DeclarationFile)
		if a := body.Agents; a != nil {
			result["agents"] = a
			out.line("Its tasks follow the catalogue %v, with the %v planner %q.", a.Catalogue, a.Planner.Binding, a.Planner.Name)
		}
		if body.ConfigHidden {
			out.line("Its configuration is hidden. Keep %s,\nwhich shows all of it to whoever you give it to, for \"rollcall report --shared\".", result["shared"])
		}
		out.object(result)
		return nil
	}
	return c
}

// saveShared writes a file for each declaration, since the next one replaces the only other copy of the salt.
func saveShared(config *guard.Config, declared *guard.Declared) (path string, err error) {
	configuration, salt, err := config.Opening(declared)
	if err != nil {
		return "", err
	}
	data, err := report.Share(declared.Entry.ID, salt, configuration)
	if err != nil {
		return "", err
	}
	path = filepath.Join(filepath.Dir(config.DeclarationFile), "configuration-"+declared.Entry.ID.Short()+".json")
	return path, durable.CreateFile(path, data, 0o600)
}

// nextSerial also makes sure that nothing but a declaration is about to be replaced.
func nextSerial(path string) (uint64, error) {
	last, err := guard.LoadDeclared(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 1, nil
	} else if err != nil {
		return 0, fmt.Errorf("%w; move it away, or name another file under \"declaration\"", err)
	}
	return last.Entry.Body.(*entry.Declaration).Serial + 1, nil
}
