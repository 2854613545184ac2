package statedir

import "encoding/json"

// Lenient is a list that, read from a newer agent's file, keeps the items that it can decode.
type Lenient[T any] []T

// UnmarshalJSON appends the items that it can decode.
func (l *Lenient[T]) UnmarshalJSON(data []byte) error {
	var raw []json.RawMessage
	err := json.Unmarshal(data, &raw)
	for _, r := range raw {
		var item T
		if json.Unmarshal(r, &item) == nil {
			*l = append(*l, item)
		}
	}
	return err
}
