// Package clitest runs the anyvip command inside a test's own process.
package clitest

import (
	"fmt"
	"strings"

	"anyvip.dev/anyvip/internal/cli"
)

// Run returns what the command wrote to standard output. An error holds all that it printed.
func Run(stdin string, args ...string) (string, error) {
	var out, errOut strings.Builder
	cmd := cli.New()
	cmd.SetArgs(args)
	cmd.SetIn(strings.NewReader(stdin))
	cmd.SetOut(&out)
	cmd.SetErr(&errOut)
	if err := cmd.Execute(); err != nil {
		return out.String(), fmt.Errorf("%w\n%s%s", err, &out, &errOut)
	}
	return out.String(), nil
}
