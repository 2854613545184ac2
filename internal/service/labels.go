package service

import (
	"maps"
	"slices"
	"unique"
)

// Labels are a Service's labels, for selectors to match. A map of even one label takes
// some 400 bytes, and each agent holds every Service.
type Labels []label

// label shares its strings with the other Services' labels.
type label struct{ key, value unique.Handle[string] }

// LabelsOf returns equal Labels for equal maps.
func LabelsOf(set map[string]string) Labels {
	labels := make(Labels, 0, len(set))
	for _, key := range slices.Sorted(maps.Keys(set)) {
		labels = append(labels, label{unique.Make(key), unique.Make(set[key])})
	}
	return labels
}

// Lookup returns a label's value, and whether the Service has the label.
func (l Labels) Lookup(key string) (value string, exists bool) {
	for _, label := range l {
		if label.key.Value() == key {
			return label.value.Value(), true
		}
	}
	return "", false
}

// Has reports whether the Service has a label.
func (l Labels) Has(key string) bool {
	_, exists := l.Lookup(key)
	return exists
}

// Get returns a label's value, which is empty if the Service lacks the label.
func (l Labels) Get(key string) string {
	value, _ := l.Lookup(key)
	return value
}
