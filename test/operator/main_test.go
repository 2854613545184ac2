// Package operator tests the manager, the manifests and the agent's use of the API,
// against a real API server with the shipped RBAC.
package operator

import (
	"fmt"
	"testing"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expect turns a condition into an error, for apiserver.Eventually.
func expect(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}
