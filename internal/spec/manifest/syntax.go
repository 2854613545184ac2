package manifest

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	yamlLine = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?(?s)(.*)`)
	// An unquoted password that begins with * is taken for an alias, and echoed.
	yamlAnchor = regexp.MustCompile(`unknown anchor '.*' referenced`)
)

// syntaxError rewords an error of the YAML library. It is at line, unless it names its own.
func syntaxError(line int, err error) Error {
	message := err.Error()
	if typeErr, ok := errors.AsType[*yaml.TypeError](err); ok {
		message = typeErr.Errors[0]
	}
	m := yamlLine.FindStringSubmatch(message)
	if m[1] != "" {
		line, _ = strconv.Atoi(m[1])
	}
	return Error{Line: line, Cause: ExplainYAML(m[2])}
}

// ExplainYAML adds the usual cause to a YAML parser's message, and takes out the
// values that some messages quote, which may be secret.
func ExplainYAML(message string) string {
	cause := yamlAnchor.ReplaceAllString(message, "an alias has no anchor: quote any value that begins with *")
	switch {
	case strings.Contains(cause, "cannot start any token"):
		cause += ": indent with spaces, not tabs, and quote values that begin with % @ or `"
	case strings.Contains(cause, "mapping values are not allowed"):
		cause += ": check the indentation, and that a plain space follows each key's colon here and on the line before"
	case strings.Contains(cause, `"apiVersion" already defined`):
		cause += `: put a line of "---" between objects`
	case strings.Contains(cause, "exceeded max depth"):
		return tooDeep
	case strings.Contains(cause, "map key"):
		cause = "a key is not plain text: quote values that begin with {, and fill in templates first"
	case strings.Contains(cause, "cannot decode"):
		cause = "a value does not fit its tag: quote values that begin with !"
	}
	return "not valid YAML: " + cause
}
