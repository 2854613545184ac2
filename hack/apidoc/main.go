// Command apidoc prints the API reference for the CRD files that it is given.
package main

import (
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

const preface = `# API reference

<!-- Written by "make generate" from the comments in api/v1alpha1. -->

Every field of ` + "`anyvip.dev/v1alpha1`" + `. [configuration.md](configuration.md) explains how they work together.
`

func main() {
	fmt.Print(preface)
	for _, path := range os.Args[1:] {
		var crd apiextensions.CustomResourceDefinition
		data, err := os.ReadFile(path)
		if err == nil {
			err = yaml.Unmarshal(data, &crd)
		}
		if err != nil {
			log.Fatal(err)
		}
		schema := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
		scope := map[apiextensions.ResourceScope]string{apiextensions.ClusterScoped: "Cluster-scoped", apiextensions.NamespaceScoped: "Namespaced"}
		fmt.Printf("\n## %s\n\n%s %s.\n", crd.Spec.Names.Kind, oneLine(schema.Description), scope[crd.Spec.Scope])
		for _, part := range []string{"spec", "status"} {
			if fields, ok := schema.Properties[part]; ok {
				fmt.Printf("\n| %s | type | meaning |\n|---|---|---|\n", part)
				printFields("", fields)
			}
		}
	}
}

func printFields(prefix string, parent apiextensions.JSONSchemaProps) {
	for _, name := range slices.Sorted(maps.Keys(parent.Properties)) {
		field := parent.Properties[name]
		kind, suffix, inner := typeOf(field)
		if slices.Contains(parent.Required, name) {
			kind += ", required"
		}
		meaning := oneLine(field.Description)
		if field.Minimum != nil && field.Maximum != nil && !strings.Contains(meaning, fmt.Sprintf(" %.0f ", *field.Minimum)) {
			meaning += fmt.Sprintf(" From %.0f to %.0f.", *field.Minimum, *field.Maximum)
		}
		if d := field.Default; d != nil && string(d.Raw) != "{}" && !strings.Contains(meaning, "default") {
			meaning += " The default is " + strings.Trim(string(d.Raw), `"`) + "."
		}
		fmt.Printf("| `%s` | %s | %s |\n", prefix+name, kind, strings.NewReplacer("|", `\|`, "<", "&lt;", "*", `\*`).Replace(meaning))
		printFields(prefix+name+suffix+".", inner)
	}
}

// typeOf names a field's type, and returns the schema whose fields stand below it.
// Kubernetes' own types are named, not spelled out.
func typeOf(s apiextensions.JSONSchemaProps) (kind, suffix string, inner apiextensions.JSONSchemaProps) {
	has := func(field string) bool { _, ok := s.Properties[field]; return ok }
	switch {
	case s.Type == "array":
		kind, _, inner = typeOf(*s.Items.Schema)
		return "list of " + kind, "[]", inner
	case s.AdditionalProperties != nil:
		kind, _, inner = typeOf(*s.AdditionalProperties.Schema)
		return "map of " + kind, ".*", inner
	case has("matchLabels"):
		return "label selector", "", inner
	case has("lastTransitionTime"):
		return "condition", "", inner
	case s.Format == "date-time":
		return "time", "", inner
	case s.XIntOrString:
		return "string or integer", "", inner
	case s.Enum != nil:
		var values []string
		for _, v := range s.Enum {
			values = append(values, "`"+strings.Trim(string(v.Raw), `"`)+"`")
		}
		return strings.Join(values, " or "), "", inner
	}
	return s.Type, "", s
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
