package source

import (
	"maps"
	"slices"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/spec"
)

// version is one valid version of an object, as it was written and as it was parsed.
type version[O, P any] struct {
	name   string
	object *O
	parsed P
	// stored is true if this is the agent's own copy, and not what the files or the API have now.
	stored bool
}

type (
	peerVersion          = version[v1alpha1.BGPPeer, spec.Peer]
	advertisementVersion = version[v1alpha1.VIPAdvertisement, spec.Advertisement]
	secretVersion        = version[struct{}, map[string][]byte]
)

// objects is what is in force from the files, from the API, or from both.
type objects struct {
	peers          []peerVersion
	advertisements []advertisementVersion
	secrets        []secretVersion
}

func (o objects) count() int { return len(o.peers) + len(o.advertisements) + len(o.secrets) }

func (o objects) config() spec.Config {
	config := spec.Config{Secrets: spec.Secrets{}}
	for _, v := range o.peers {
		config.Peers = append(config.Peers, v.parsed)
	}
	for _, v := range o.advertisements {
		config.Advertisements = append(config.Advertisements, v.parsed)
	}
	for _, v := range o.secrets {
		config.Secrets[v.name] = v.parsed
	}
	return config
}

func written[O, P any](versions []version[O, P]) (all []O) {
	for _, v := range versions {
		all = append(all, *v.object)
	}
	return all
}

func secretVersions(secrets spec.Secrets) (versions []secretVersion) {
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		versions = append(versions, secretVersion{name: name, parsed: secrets[name]})
	}
	return versions
}

func indexByName[O, P any](versions []version[O, P]) map[string]int {
	index := make(map[string]int, len(versions))
	for i, v := range versions {
		index[v.name] = i
	}
	return index
}

// admit is the rule for a new reading of the files or of the API. Valid objects come into force.
// Where the new version of an object is refused, its last good version stays, in its old place.
func admit[O, P any](valid, lastGood []version[O, P], refused func(name string) bool) []version[O, P] {
	index := indexByName(valid)
	for i, old := range lastGood {
		if _, replaced := index[old.name]; !replaced && refused(old.name) {
			old.stored = true
			valid = slices.Insert(valid, min(i, len(valid)), old)
		}
	}
	return valid
}

// overlay is the rule for merging. An object from the API replaces the files' object of
// the same kind and name. The API's other objects follow those of the files.
func overlay[O, P any](files, api []version[O, P]) []version[O, P] {
	merged, index := slices.Clone(files), indexByName(files)
	for _, v := range api {
		if i, ok := index[v.name]; ok {
			merged[i] = v
		} else {
			merged = append(merged, v)
		}
	}
	return merged
}

// origins says where each object of the overlay came from.
func origins[O, P any](files, api []version[O, P]) map[string]v1alpha1.Origin {
	byName := make(map[string]v1alpha1.Origin, len(files)+len(api))
	note := func(versions []version[O, P], origin v1alpha1.Origin) {
		for _, v := range versions {
			byName[v.name] = origin
			if v.stored {
				byName[v.name] = v1alpha1.OriginStored
			}
		}
	}
	note(files, v1alpha1.OriginFile)
	note(api, v1alpha1.OriginAPI)
	return byName
}
