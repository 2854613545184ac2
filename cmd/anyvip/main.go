// Command anyvip is the CLI. Installed as kubectl-anyvip, it is also "kubectl anyvip".
package main

import (
	"os"

	"anyvip.dev/anyvip/internal/cli"
)

func main() {
	if cli.New().Execute() != nil {
		os.Exit(1)
	}
}
