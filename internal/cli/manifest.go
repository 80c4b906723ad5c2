package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/internal/durable"
	"github.com/rollcall-log/rollcall/internal/manifest"
)

func manifestCommand(out *output) *cobra.Command {
	var target, existing string
	var options manifest.Options
	c := &cobra.Command{
		Use:   "manifest PATH [-o FILE | --check FILE]",
		Short: "Hash a model's files, or check them against a manifest",
		Long: `Hashes the model at PATH, a folder or a single file, and prints its digest. With -o it also writes an OpenSSF
model-signing manifest for a guard's configuration. With --check it compares the files with a manifest, such as a
model.sig, whose signature it does not verify.`,
		Args: arguments(1),
	}
	c.Flags().StringVarP(&target, "output", "o", "", "the manifest `file` to write")
	c.Flags().StringVar(&existing, "check", "", "the manifest `file` to check the model against")
	c.Flags().StringArrayVar(&options.Ignore, "ignore", nil, "a `path` within the model's folder to leave out; may be repeated")
	c.Flags().BoolVar(&options.AllowSymlinks, "allow-symlinks", false, "follow links to files, as in a Hugging Face cache")
	c.RunE = func(c *cobra.Command, args []string) (err error) {
		var m *manifest.Manifest
		switch given := c.Flags().Changed; {
		case given("check") && (given("output") || given("ignore") || given("allow-symlinks")):
			return errors.New("--check goes by what the manifest says; leave out -o, --ignore and --allow-symlinks")
		case given("check") && existing == "", given("output") && (target == "" || target == "-"):
			return errors.New("name the manifest's file after -o or --check")
		case given("check"):
			m, err = checkManifest(c.Context(), out, args[0], existing)
		default:
			m, err = makeManifest(c.Context(), args[0], target, options)
		}
		if err != nil {
			return err
		}
		out.line("Model digest    %v", m.Digest())
		out.line("Listing digest  %v", m.ListingDigest())
		out.line("Files           %d", len(m.Files))
		result := fields{"digest": m.Digest(), "listing": m.ListingDigest(), "files": len(m.Files)}
		if existing != "" {
			result["matches"] = true
			out.line("%s matches the manifest.", args[0])
		} else if target != "" {
			result["file"] = target
			out.line(`Name %s under "manifest" in the guard's configuration.`, target)
		}
		if m.Signed {
			out.line("The manifest's signature was not checked.")
		}
		out.object(result)
		return nil
	}
	return c
}

func checkManifest(ctx context.Context, out *output, root, file string) (*manifest.Manifest, error) {
	m, err := manifest.Load(file)
	if err != nil {
		return nil, err
	}
	if err = m.Check(ctx, root, nil); !errors.Is(err, manifest.ErrMismatch) {
		return m, err
	}
	out.onError = fields{"matches": false}
	if e, ok := errors.AsType[*manifest.Mismatch](err); ok {
		out.onError["changed"], out.onError["missing"], out.onError["extra"] = e.Changed, e.Missing, e.Extra
	}
	return nil, failure(fmt.Errorf("%w; restore the model, or make a manifest of this one with -o", err))
}

// makeManifest writes no file if target is empty.
func makeManifest(ctx context.Context, root, target string, options manifest.Options) (*manifest.Manifest, error) {
	for i, given := range options.Ignore {
		name, err := ignoredName(root, given)
		if err != nil {
			return nil, err
		}
		options.Ignore[i] = name
	}
	if target == "" {
		return manifest.Make(ctx, root, options)
	}
	// Hashing may take minutes, so what is wrong with the target is found first.
	if err := checkManifestTarget(target); err != nil {
		return nil, err
	}
	if name, ok := nameWithin(root, target); ok {
		options.Ignore = append(options.Ignore, name)
	}
	m, err := manifest.Make(ctx, root, options)
	if err != nil {
		return nil, err
	}
	data, err := m.Marshal()
	if err != nil {
		return nil, err
	}
	return m, durable.WriteFile(target, data, 0o644)
}

func checkManifestTarget(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return fmt.Errorf("-o must name a file in a folder that exists: %w", err)
		}
		return nil
	} else if err != nil {
		return err
	}
	if info.Mode().IsRegular() {
		if m, err := manifest.Load(path); err == nil && !m.Signed {
			return nil
		}
	}
	return fmt.Errorf("%s is there already and is not an unsigned manifest, so it would be lost; write to another file", path)
}

// ignoredName takes a name within the model's folder, or a path to there as a shell completes it.
func ignoredName(root, given string) (string, error) {
	for _, path := range []string{filepath.Join(root, given), given} {
		if name, ok := nameWithin(root, path); ok {
			if _, err := os.Lstat(path); err == nil {
				return name, nil
			}
		}
	}
	return "", fmt.Errorf("--ignore names %q, which is not in %s; give a file or folder there, without wildcards", given, root)
}

// nameWithin returns the name that path, which need not exist, has in the folder root.
func nameWithin(root, path string) (name string, ok bool) {
	folder, err := os.Stat(root)
	if err != nil {
		return "", false
	}
	if path, err = filepath.Abs(path); err != nil {
		return "", false
	}
	for dir := filepath.Dir(path); dir != path; path, dir = dir, filepath.Dir(dir) {
		name = filepath.Join(filepath.Base(path), name)
		if info, err := os.Stat(dir); err == nil && os.SameFile(info, folder) {
			return filepath.ToSlash(name), true
		}
	}
	return "", false
}
