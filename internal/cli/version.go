package cli

import (
	"github.com/spf13/cobra"

	"github.com/rollcall-log/rollcall/internal/release"
)

func versionCommand(out *output) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version, commit and platform",
		Args:  arguments(0),
		Run: func(*cobra.Command, []string) {
			out.line("rollcall %v", release.This())
			out.object(release.This())
		},
	}
}
