package main

import (
	"maps"
	"strings"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// jsonSchema describes each of anyvip's kinds to an editor, and lets any other pass.
func jsonSchema(crds []object) object {
	var kinds []any
	var cases []object
	for _, crd := range crds {
		kind, schema := get[string](crd, "spec", "names", "kind"), clone(crdSchema(crd))
		toJSONSchema(schema)
		kinds = append(kinds, kind)
		cases = append(cases, object{"if": object{"properties": object{"kind": object{"const": kind}}}, "then": schema})
	}
	return object{
		"$schema":  "http://json-schema.org/draft-07/schema#",
		"title":    "anyvip resources",
		"type":     "object",
		"required": []string{"apiVersion", "kind"},
		"if":       object{"properties": object{"apiVersion": object{"pattern": "anyvip"}}},
		"then": object{
			"required":   []string{"metadata"},
			"properties": object{"apiVersion": object{"const": v1alpha1.GroupVersion.String()}, "kind": object{"enum": kinds}},
			"allOf":      cases,
		},
	}
}

// toJSONSchema drops Kubernetes' extensions, and refuses unknown fields as the API server does.
func toJSONSchema(s object) {
	if s["x-kubernetes-int-or-string"] == true && s["anyOf"] == nil {
		s["type"] = []string{"string", "integer"}
	}
	properties, _ := s["properties"].(object)
	for _, p := range properties {
		toJSONSchema(p.(object))
	}
	for _, key := range []string{"items", "additionalProperties"} {
		if inner, ok := s[key].(object); ok {
			toJSONSchema(inner)
		}
	}
	if properties != nil && s["x-kubernetes-preserve-unknown-fields"] != true {
		s["additionalProperties"] = false
	}
	maps.DeleteFunc(s, func(key string, _ any) bool { return strings.HasPrefix(key, "x-kubernetes-") })
}
