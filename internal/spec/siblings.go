package spec

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"unicode"

	"anyvip.dev/anyvip/api/v1alpha1"
)

const (
	// minKeyLength makes a key too long to guess from a captured message.
	minKeyLength = 16
	// maxSiblingAddresses bounds the list of addresses at which to find siblings.
	maxSiblingAddresses = 2000
)

// Siblings is the valid content of the Secret anyvip-siblings.
type Siblings struct {
	Keys      []string
	Addresses []netip.Addr
}

// NewSiblingKey returns a random key.
func NewSiblingKey() string { return rand.Text() }

// ParseSiblings validates the data of the Secret anyvip-siblings. An error never holds a key.
func ParseSiblings(data map[string][]byte) (Siblings, error) {
	var s Siblings
	for _, name := range slices.Sorted(maps.Keys(data)) {
		value := strings.TrimSpace(string(data[name]))
		switch name {
		case v1alpha1.SiblingKey, v1alpha1.SiblingOtherKey:
			if len(value) < minKeyLength {
				return Siblings{}, fmt.Errorf("%s must have at least %d characters", name, minKeyLength)
			}
			s.Keys = append(s.Keys, value)
		case v1alpha1.SiblingAddresses:
			var err error
			s.Addresses, err = ParseAddressList(value)
			if err != nil {
				return Siblings{}, fmt.Errorf("%s: %w", name, err)
			}
		default:
			return Siblings{}, fmt.Errorf("it has the entry %.40q, and may have only %s, %s and %s",
				name, v1alpha1.SiblingKey, v1alpha1.SiblingOtherKey, v1alpha1.SiblingAddresses)
		}
	}
	if data[v1alpha1.SiblingKey] == nil {
		return Siblings{}, fmt.Errorf("it lacks the entry %s", v1alpha1.SiblingKey)
	}
	return s, nil
}

// ParseAddressList parses the addresses of nodes, with spaces, commas or line breaks between.
func ParseAddressList(text string) (addresses []netip.Addr, err error) {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(words) > maxSiblingAddresses {
		return nil, fmt.Errorf("there are more than the limit of %d", maxSiblingAddresses)
	}
	for i, word := range words {
		addr, err := netip.ParseAddr(word)
		if err != nil || !addr.IsGlobalUnicast() || addr.Zone() != "" {
			// The word is not quoted, since it may be a key in the wrong place.
			return nil, fmt.Errorf("item %d must be a routable IP address, with no port or prefix length", i+1)
		}
		addresses = append(addresses, addr.Unmap())
	}
	return addresses, nil
}
