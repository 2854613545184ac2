package manifest

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
)

// checkShape checks YAML against the Go type that it will fill, and notes each
// field's line. A JSON decoder would find the same faults, but not their lines.
// Messages leave out text values, since some are passwords.
func (o *object) checkShape(node *yaml.Node, t reflect.Type, path string) {
	if len(o.errs) > maxErrors {
		o.failed = true
		return
	}
	line := o.line(path)
	node = resolve(node)
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	tag := node.ShortTag()
	if tag == "!!null" || (reflect.PointerTo(t).Implements(unmarshaler) && (t.Kind() != reflect.String || node.Kind == yaml.ScalarNode)) {
		return
	}
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		if node.Kind != yaml.MappingNode {
			o.fail(line, path, "must be a mapping of keys to values")
		} else if t.Kind() == reflect.Map {
			o.checkMap(node, t, path)
		} else {
			o.checkStruct(node, t, path)
		}
	case reflect.Slice:
		if t.Elem().Kind() != reflect.Uint8 {
			o.checkList(node, t, path)
		} else if _, err := base64.StdEncoding.DecodeString(node.Value); err != nil || tag != "!!str" {
			o.fail(line, path, "must be base64; plain text goes under stringData")
		}
	case reflect.String:
		if node.Kind != yaml.ScalarNode {
			o.fail(line, path, "must be one value, not a list or mapping")
		} else if tag != "!!str" {
			o.fail(line, path, "must be text: put it in quotes")
		}
	case reflect.Bool:
		if tag != "!!bool" {
			o.fail(line, path, "must be true or false, without quotes")
		}
	default:
		if cause := notInteger(node, t.Bits(), path); cause != "" {
			o.fail(line, path, "%s", cause)
		}
	}
}

var (
	unmarshaler = reflect.TypeFor[json.Unmarshaler]()
	leadingZero = regexp.MustCompile(`^[-+]?0\d`)
	asDot       = regexp.MustCompile(`^(\d{1,5})\.([1-9]\d{0,4})$`)
)

// notInteger says why node is not an integer of the given size, or returns "".
func notInteger(node *yaml.Node, bits int, path string) string {
	_, err := strconv.ParseInt(node.Value, 0, bits)
	if m := asDot.FindStringSubmatch(node.Value); m != nil && strings.HasSuffix(path, "ASN") {
		high, _ := strconv.Atoi(m[1])
		low, _ := strconv.Atoi(m[2])
		return fmt.Sprintf("must be a plain number: in asdot notation, %s is %d", node.Value, high<<16+low)
	}
	switch {
	case leadingZero.MatchString(node.Value):
		return "must have no leading zero, which YAML reads as octal"
	case err == nil && node.ShortTag() == "!!str":
		return "must be a number: write " + node.Value + " without quotes"
	case err != nil && node.ShortTag() == "!!int":
		return node.Value + " is too large"
	case err != nil:
		return "must be a whole number, in digits alone"
	}
	return ""
}

func (o *object) checkList(node *yaml.Node, t reflect.Type, path string) {
	if node.Kind != yaml.SequenceNode {
		o.fail(o.line(path), path, `must be a list: write [a, b], or begin each item's line with "- "`)
		return
	}
	for i, item := range node.Content {
		path := fmt.Sprintf("%s[%d]", path, i)
		o.lines[path] = item.Line
		o.checkShape(item, t.Elem(), path)
	}
}

func (o *object) checkMap(node *yaml.Node, t reflect.Type, path string) {
	for key, value := range pairs(node) {
		path := fmt.Sprintf("%s[%s]", path, key.Value)
		o.lines[path] = key.Line
		if value.ShortTag() == "!!null" {
			// The API would drop the key, and a selector would match more nodes.
			o.fail(key.Line, path, `has no value: write "" for an empty one`)
		} else if key.ShortTag() != "!!str" {
			o.fail(key.Line, path, "the key must be text: put it in quotes")
		}
		o.checkShape(value, t.Elem(), path)
	}
}

func (o *object) checkStruct(node *yaml.Node, t reflect.Type, path string) {
	known := jsonFields(t)
	for key, value := range pairs(node) {
		path := strings.TrimPrefix(path+"."+key.Value, ".")
		o.lines[path] = key.Line
		if t, ok := known[key.Value]; !ok {
			o.fail(key.Line, path, "unknown field; %s", suggest(key.Value, slices.Sorted(maps.Keys(known))))
		} else if path != "status" {
			o.checkShape(value, t, path)
		}
	}
}

func suggest(unknown string, known []string) string {
	fold := func(s string) string {
		return strings.TrimSuffix(strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(s)), "s")
	}
	for _, name := range known {
		if fold(name) == fold(unknown) {
			return "did you mean " + name + "?"
		}
	}
	return "the fields here are " + strings.Join(known, ", ")
}

var fieldsOf sync.Map // reflect.Type to the result of jsonFields

func jsonFields(t reflect.Type) map[string]reflect.Type {
	if known, ok := fieldsOf.Load(t); ok {
		return known.(map[string]reflect.Type)
	}
	fields := map[string]reflect.Type{}
	for f := range t.Fields() {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			fields[name] = f.Type
		} else if f.Anonymous {
			maps.Copy(fields, jsonFields(f.Type))
		}
	}
	fieldsOf.Store(t, fields)
	return fields
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// pairs yields a mapping's keys and values, with those it merges in through "<<".
func pairs(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	var own, merged []*yaml.Node
	var add func(n *yaml.Node, to *[]*yaml.Node)
	add = func(n *yaml.Node, to *[]*yaml.Node) {
		n = resolve(n)
		if n.Kind == yaml.SequenceNode {
			for _, item := range n.Content {
				add(item, to)
			}
			return
		}
		for pair := range slices.Chunk(n.Content, 2) {
			if pair[0].ShortTag() == "!!merge" {
				add(pair[1], &merged)
			} else {
				*to = append(*to, pair...)
			}
		}
	}
	add(node, &own)
	return func(yield func(key, value *yaml.Node) bool) {
		seen := map[string]bool{}
		for pair := range slices.Chunk(append(own, merged...), 2) {
			if !seen[pair[0].Value] && !yield(pair[0], resolve(pair[1])) {
				return
			}
			seen[pair[0].Value] = true
		}
	}
}

// child returns the value of a key, or the mapping itself if it has no such key.
func child(node *yaml.Node, name string) *yaml.Node {
	for key, value := range pairs(node) {
		if key.Value == name {
			return value
		}
	}
	return node
}
