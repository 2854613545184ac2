package source

import (
	"net/netip"
	"slices"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// siblingConfig joins the files' Secret and the API's. Unlike other objects, neither replaces
// the other: a node accepts both keys, so that either can change with no gap.
func (s *Source) siblingConfig() decide.SiblingConfig {
	config := decide.SiblingConfig{
		ByAdvertisement: map[string][]netip.Addr{},
		Missing:         reason.Because(reason.NoSiblingKey, "there is no Secret %s: add one to the config with anyvip add-key", v1alpha1.SiblingSecret),
	}
	for _, secret := range slices.Concat(s.api.secrets, s.files.secrets) {
		switch secret.name {
		case v1alpha1.SiblingSecret:
			parsed, err := spec.ParseSiblings(secret.parsed)
			if err != nil {
				config.Missing = reason.Because(reason.NoSiblingKey, "the Secret %s is invalid: %v", secret.name, err)
			}
			config.Keys = append(config.Keys, parsed.Keys...)
			config.Addresses = append(config.Addresses, parsed.Addresses...)
		case v1alpha1.SiblingAddressSecret:
			for advertisement, list := range secret.parsed {
				config.ByAdvertisement[advertisement], _ = spec.ParseAddressList(string(list)) // The manager mends a bad list.
			}
		}
	}
	slices.Sort(config.Keys)
	config.Keys = slices.Compact(config.Keys)
	return config
}
