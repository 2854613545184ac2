package openshift

import (
	"bytes"
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	yamlnode "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"
)

// repair edits the top mapping of an install-config. It returns false, having
// changed nothing of meaning, if the place is shared with another through an anchor.
type repair func(top *yamlnode.Node) bool

// Repair makes the fixes that need nothing from the user in the text of an install-config.
// It keeps the comments and the order of keys, and returns the findings that it fixed.
func Repair(installConfig []byte, findings []Finding) (repaired []byte, fixed []Finding, err error) {
	var document yamlnode.Node
	if err := yamlnode.Unmarshal(installConfig, &document); err != nil || len(document.Content) == 0 {
		return nil, nil, errCannotRewrite // The library's error may quote a secret.
	}
	// The text must come out meaning the same when it is written again with no edit.
	unedited, err := encodeDocument(&document)
	if err != nil || !sameMeaning(installConfig, unedited) {
		return nil, nil, errCannotRewrite
	}
	for _, f := range findings {
		if f.repair != nil && f.repair(document.Content[0]) {
			fixed = append(fixed, f)
		}
	}
	repaired, err = encodeDocument(&document)
	return repaired, fixed, err
}

var errCannotRewrite = errors.New("cannot be rewritten safely: leave out --fix, and make the fixes by hand")

func encodeDocument(document *yamlnode.Node) ([]byte, error) {
	var out bytes.Buffer
	encoder := yamlnode.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(document), encoder.Close())
	return out.Bytes(), err
}

func sameMeaning(a, b []byte) bool {
	var valueA, valueB any
	return yaml.Unmarshal(a, &valueA) == nil && yaml.Unmarshal(b, &valueB) == nil && reflect.DeepEqual(valueA, valueB)
}

// setText sets the string that keys lead to.
func setText(text string, keys ...string) repair {
	return func(node *yamlnode.Node) bool {
		for _, key := range keys {
			node = ownValue(node, key)
			if node == nil {
				return false
			}
		}
		node.Kind, node.Content = yamlnode.ScalarNode, nil
		node.SetString(text)
		return true
	}
}

// putNetworkLast adds a machine network at the end of the list, or moves it there.
func putNetworkLast(network netip.Prefix) repair {
	return func(top *yamlnode.Node) bool {
		// With no list, the new entry would replace the installer's default.
		list := valueOf(valueOf(top, "networking"), "machineNetwork")
		if list == nil || list.Kind != yamlnode.SequenceNode || list.Anchor != "" {
			return false
		}
		entry := &yamlnode.Node{Kind: yamlnode.MappingNode}
		setText(network.String(), "cidr")(entry)
		for i, existing := range list.Content {
			cidr := valueOf(existing, "cidr")
			if cidr == nil {
				return false
			}
			if prefix, _ := netip.ParsePrefix(cidr.Value); prefix.Masked() == network {
				entry = existing
				list.Content = slices.Delete(list.Content, i, i+1)
				break
			}
		}
		list.Content = append(list.Content, entry)
		return true
	}
}

// valueOf returns the value of a mapping's key, or nil. Like the installer, it ignores case.
func valueOf(mapping *yamlnode.Node, key string) *yamlnode.Node {
	if mapping == nil || mapping.Kind != yamlnode.MappingNode {
		return nil
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if strings.EqualFold(pair[0].Value, key) {
			return pair[1]
		}
	}
	return nil
}

// ownValue is valueOf for a value that is to be changed, and adds the key if it is
// missing. It returns nil if an anchor, an alias or "<<" shares the value.
func ownValue(mapping *yamlnode.Node, key string) *yamlnode.Node {
	if mapping.Tag == "!!null" {
		*mapping = yamlnode.Node{Kind: yamlnode.MappingNode}
	}
	value := valueOf(mapping, key)
	if value == nil && mapping.Kind == yamlnode.MappingNode && valueOf(mapping, "<<") == nil {
		value = &yamlnode.Node{Kind: yamlnode.MappingNode}
		mapping.Content = append(mapping.Content, &yamlnode.Node{Kind: yamlnode.ScalarNode, Value: key}, value)
	}
	if value == nil || value.Kind == yamlnode.AliasNode || value.Anchor != "" {
		return nil
	}
	return value
}
