// Command anyvip-agent announces a node's VIPs over BGP while its health checks pass.
package main

import (
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"anyvip.dev/anyvip/internal/agent"
	"anyvip.dev/anyvip/internal/nodeapi/control"
	"anyvip.dev/anyvip/internal/version"
)

func main() {
	var options agent.Options
	root := &cobra.Command{
		Use:               "anyvip-agent",
		Short:             "Announce this node's VIPs over BGP while its health checks pass",
		Version:           version.Version,
		Args:              cobra.NoArgs,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(*cobra.Command, []string) error {
			logger, err := options.Logger()
			if err != nil {
				return err
			}
			slog.SetDefault(logger)
			defer agent.FlushLog()
			// client-go repeats what status says, and at debug level would print Secrets.
			klog.SetSlogLogger(slog.New(slog.DiscardHandler))
			stop := make(chan os.Signal, 2)
			signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
			return agent.Run(options, stop)
		},
	}
	options.AddFlags(root.Flags())
	root.AddCommand(newProbe())
	if root.Execute() != nil {
		os.Exit(1)
	}
}

func newProbe() *cobra.Command {
	routes := map[string]string{"live": control.LiveRoute, "ready": control.ReadyRoute}
	cmd := &cobra.Command{
		Use:       "probe live|ready",
		Short:     "Exit with 0 if one agent process is alive, or speaks for its node",
		ValidArgs: []string{"live", "ready"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
	}
	socket := cmd.Flags().String("probe-socket", "", "that agent's --probe-socket")
	cobra.CheckErr(cmd.MarkFlagRequired("probe-socket"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		reply, err := control.Call(cmd.Context(), *socket, routes[args[0]], "")
		if err == nil {
			fmt.Print(string(reply))
		}
		return err
	}
	return cmd
}
