package cli

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
)

// advice says what to do about some reasons.
type advice map[v1alpha1.Reason]string

func (a advice) add(name v1alpha1.Reason) {
	if text := reason.Lookup(name).Advice; text != "" {
		a[name] = text
	}
}

func (a advice) print(w io.Writer) {
	if len(a) > 0 {
		fmt.Fprintln(w, "\nWhat to do:")
	}
	for _, name := range slices.Sorted(maps.Keys(a)) {
		fmt.Fprintf(w, "  %s: %s\n", name, a[name])
	}
}
