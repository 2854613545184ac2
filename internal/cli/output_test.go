package cli

import (
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
)

func TestColourMarksStatesAndKeepsColumns(t *testing.T) {
	text := func(w io.Writer) {
		row(w, "PEER", "STATE", "BFD", "REASON")
		row(w, "Down", "Down", "Down", "the link is Down")
		row(w, "b", "Announced (rank 1)", "Up", "")
	}
	plain, _ := table(text, false)
	coloured, _ := table(text, true)
	if got := regexp.MustCompile("\x1b\\[\\d+m").ReplaceAll(coloured, nil); string(got) != string(plain) {
		t.Errorf("colour moved the columns:\n%s\n%s", got, plain)
	}
	if red, green := strings.Count(string(coloured), "\x1b[31mDown"), strings.Count(string(coloured), "\x1b[32m"); red != 2 || green != 2 {
		t.Errorf("got %q", coloured)
	}
}

func TestWatchPrintsChangesAndOutlastsErrors(t *testing.T) {
	var out strings.Builder
	cmd := &cobra.Command{}
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cmd.SetContext(ctx)
	f := &format{name: "yaml"}
	states := []string{"a", "a", "", "", "a", "b"}
	err := f.watch(cmd, time.Millisecond, func() error {
		state := states[0]
		if len(states) == 1 {
			cancel()
		} else {
			states = states[1:]
		}
		if state == "" {
			return errors.New("no API")
		}
		return f.print(cmd, state, nil)
	})
	if want := "---\na\nout of date, trying again: no API\n---\na\n---\nb\n"; err != nil || out.String() != want {
		t.Errorf("got %q, %v; want %q", out.String(), err, want)
	}
}
