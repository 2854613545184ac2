package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"sigs.k8s.io/yaml"
)

var formats = []string{"table", "json", "yaml"}

// format prints a command's report as -o asks.
type format struct {
	name     string
	watching bool
	last     []byte // the report last printed while watching
}

func addOutputFlag(cmd *cobra.Command) *format {
	f := &format{name: "table"}
	cmd.Flags().VarP(f, "output", "o", "one of "+strings.Join(formats, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)))
	return f
}

func (f *format) String() string { return f.name }
func (f *format) Type() string   { return "format" }

func (f *format) Set(s string) error {
	if !slices.Contains(formats, s) {
		return fmt.Errorf("must be one of %s", strings.Join(formats, ", "))
	}
	f.name = s
	return nil
}

// print writes v as JSON or YAML if that was asked for, and otherwise calls text, in
// whose output tabs separate columns.
func (f *format) print(cmd *cobra.Command, v any, text func(w io.Writer)) error {
	var data bytes.Buffer
	enc := json.NewEncoder(&data)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	// A table needs the JSON only to tell whether anything has changed.
	if f.name != "table" || f.watching {
		if err := enc.Encode(v); err != nil {
			return err
		}
	}
	out, report := cmd.OutOrStdout(), data.Bytes()
	redraw := f.watching && f.name == "table" && isTerminal(out)
	if f.watching && !redraw && bytes.Equal(report, f.last) {
		return nil
	}
	f.last = report

	var heading string
	var err error
	switch f.name {
	case "yaml":
		heading = "---\n"
		report, err = yaml.JSONToYAML(report)
	case "table":
		heading = "--- " + time.Now().Format(time.TimeOnly) + "\n"
		report, err = table(text, isTerminal(out) && os.Getenv("NO_COLOR") == "")
	}
	if err != nil {
		return err
	}
	if redraw {
		heading = clearScreen + heading
	} else if !f.watching {
		heading = ""
	}
	_, err = fmt.Fprintf(out, "%s%s", heading, report)
	return err
}

// watch calls show, which prints with f, until the command is interrupted. Only the first
// call's error ends it: the API may be out of reach just when there is something to see.
func (f *format) watch(cmd *cobra.Command, every time.Duration, show func() error) error {
	f.watching = true
	if err := show(); err != nil {
		return err
	}
	lastErr := ""
	for {
		select {
		case <-cmd.Context().Done():
			return nil
		case <-time.After(every):
		}
		if err := show(); err == nil {
			lastErr = ""
		} else if err.Error() != lastErr {
			lastErr = err.Error()
			f.last = nil // Print the next report even if it has not changed.
			fmt.Fprintln(cmd.ErrOrStderr(), "out of date, trying again:", err)
		}
	}
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

const clearScreen = "\x1b[H\x1b[2J"

// colours maps the ANSI codes of red, green and yellow to the cells that get that colour.
var colours = map[int]*regexp.Regexp{
	31: cell("Withdrawn|Down|False"),
	32: cell("Announced|Established|Up|True|passing"),
	33: cell("Draining|LastResort|Unknown"),
}

func cell(words string) *regexp.Regexp { return regexp.MustCompile(`(?m)(  )(` + words + `)( [ (]|$)`) }

// table aligns the columns of text. It adds colour afterwards, since the escape
// codes would count towards the columns' widths.
func table(text func(io.Writer), colour bool) ([]byte, error) {
	var b bytes.Buffer
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	text(w)
	err := w.Flush()
	out := b.Bytes()
	for code, cells := range colours {
		// Neighbours share the spaces between them, so one pass finds every other cell.
		for colour && cells.Match(out) {
			out = cells.ReplaceAll(out, fmt.Appendf(nil, "$1\x1b[%dm$2\x1b[0m$3", code))
		}
	}
	return out, err
}

// row writes one line of a table, with a dash for each empty cell.
func row(w io.Writer, cells ...any) {
	out := make([]string, len(cells))
	for i, c := range cells {
		out[i] = cmp.Or(fmt.Sprint(c), "-")
	}
	fmt.Fprintln(w, strings.Join(out, "\t"))
}
