package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"

	"go.yaml.in/yaml/v3"
)

// Limits on one YAML document, with its aliases written out. They are checked before
// it is decoded, which would copy each alias and compare each key with every other.
const (
	maxDocumentSize = 4 << 20
	maxValues       = 500_000
	maxDepth        = 200
	maxKeys         = 5_000
)

var (
	errDocumentSize = fmt.Errorf("a document is larger than the limit of %d MiB", maxDocumentSize>>20)
	tooDeep         = fmt.Sprintf("is nested deeper than the limit of %d levels", maxDepth)
)

// CheckLimits applies this package's limits to YAML that another library will decode.
func CheckLimits(data []byte) error {
	for _, err := range documents(data, false) {
		if err != nil {
			return err
		}
	}
	return nil
}

// document is the top of a YAML document, and how much is in it.
type document struct {
	*yaml.Node
	extent
}

// documents yields each document of a stream, up to the first error.
func documents(data []byte, uniqueKeys bool) iter.Seq2[document, error] {
	return func(yield func(document, error) bool) {
		m := measurer{uniqueKeys: uniqueKeys, anchors: map[*yaml.Node]extent{}}
		in := &io.LimitedReader{R: bytes.NewReader(data)}
		dec := yaml.NewDecoder(in)
		for {
			var root yaml.Node
			var doc document
			in.N = maxDocumentSize + 1
			err := dec.Decode(&root)
			switch {
			case in.N == 0:
				err = errDocumentSize
			case errors.Is(err, io.EOF):
				return
			case err != nil:
				err = syntaxError(0, err)
			default:
				doc.Node = root.Content[0]
				doc.extent, err = m.measure(doc.Node)
			}
			if !yield(doc, err) || err != nil {
				return
			}
		}
	}
}

// extent is how large a YAML node is, with its aliases written out.
type extent struct {
	size, values, depth int
	// copied is about how many bytes the aliases add to the text.
	copied int
}

type measurer struct {
	uniqueKeys bool
	anchors    map[*yaml.Node]extent
}

func (m measurer) measure(node *yaml.Node) (extent, error) {
	e := extent{size: len(node.Value), values: 1}
	fail := func(format string, args ...any) (extent, error) {
		return e, Error{Line: node.Line, Cause: fmt.Sprintf(format, args...)}
	}
	if node.Kind == yaml.AliasNode {
		if known, ok := m.anchors[node.Alias]; ok {
			known.copied = known.size + known.values
			return known, nil
		}
		return fail("an alias is inside its own anchor")
	}
	if node.Kind == yaml.MappingNode {
		if len(node.Content) > 2*maxKeys {
			return fail("a mapping has more keys than the limit of %d", maxKeys)
		} else if err := repeatedKey(node); err != nil && m.uniqueKeys {
			return e, err
		}
	}
	for _, child := range node.Content {
		c, err := m.measure(child)
		e.size += c.size
		e.values += c.values
		e.copied += c.copied
		e.depth = max(e.depth, c.depth+1)
		switch {
		case err != nil:
			return e, err
		case e.size > maxDocumentSize:
			return fail("with its aliases written out, %v", errDocumentSize)
		case e.values > maxValues:
			return fail("with any aliases written out, a document has more values than the limit of %d", maxValues)
		case e.depth > maxDepth:
			return fail("%s", tooDeep)
		}
	}
	if node.Anchor != "" {
		m.anchors[node] = e
	}
	return e, nil
}

// repeatedKey reports the first key that a mapping has twice. The library would report every pair.
func repeatedKey(mapping *yaml.Node) error {
	lines := map[string]int{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key := mapping.Content[i]
		if first, ok := lines[key.Value]; ok {
			return Error{Line: key.Line, Cause: ExplainYAML(fmt.Sprintf("mapping key %.100q already defined at line %d", key.Value, first))}
		}
		lines[key.Value] = key.Line
	}
	return nil
}
