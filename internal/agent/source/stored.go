package source

import (
	"net/netip"
	"slices"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/nodeapi/statedir"
	"anyvip.dev/anyvip/internal/spec"
)

// storedFiles is the last good of what the files said, as the state folder has it.
type storedFiles struct {
	storedObjects
	Empty []string `json:"empty,omitempty"`
}

func (f *Files) toStore(secrets []secretVersion) *storedFiles {
	stored := storedObjects{Peers: written(f.peers), Advertisements: written(f.advertisements), Secrets: objects{secrets: secrets}.config().Secrets}
	return &storedFiles{stored, f.empty}
}

// Stored is what the state folder has of the files and of the API. It is not changed once it has been read.
type Stored struct {
	// files is nil if the folder has none, or they are damaged. The next save mends that.
	files *Files
	// api is nil if the folder has none, and apiErr says why they cannot be read.
	api    *objects
	apiErr error
	node   *nodeState
}

// ReadStored reads the state folder through load, and parses what it finds.
func ReadStored(load func(name string, v any) error) *Stored {
	s := &Stored{}
	var files *storedFiles
	if load(statedir.FilesFile, &files) == nil && files != nil {
		s.files = &Files{objects: files.parse(), empty: files.Empty}
	}
	var api *storedObjects
	s.apiErr = load(statedir.ObjectsFile, &api)
	if s.apiErr == nil && api != nil {
		s.api, s.node = new(api.parse()), api.Node
	}
	return s
}

// NodeName returns the name of the Node that this host last had, or "".
func (s *Stored) NodeName() string {
	if s.node == nil {
		return ""
	}
	return s.node.Name
}

// OfAnotherCluster reports whether the state folder dates from before the node was installed into
// another cluster. It does if the files now have none of the VIPs that it knows, or none of its keys.
func (s *Stored) OfAnotherCluster(files *Files) bool {
	if s.files == nil {
		return false
	}
	last, now := s.files.objects, files.objects
	known := []objects{last}
	if s.api != nil {
		known = append(known, *s.api)
	}
	return len(vipsOf(last)) > 0 && replaced(vipsOf(known...), vipsOf(now)) ||
		len(keysOf(last)) > 0 && replaced(keysOf(known...), keysOf(now))
}

// replaced reports whether now has something, and nothing of before.
func replaced[T comparable](before, now []T) bool {
	return len(now) > 0 && !slices.ContainsFunc(now, func(x T) bool { return slices.Contains(before, x) })
}

func vipsOf(all ...objects) (vips []netip.Addr) {
	for _, o := range all {
		for _, adv := range o.advertisements {
			vips = append(vips, adv.parsed.Addresses...)
		}
	}
	return vips
}

func keysOf(all ...objects) (keys []string) {
	for _, o := range all {
		if i, ok := indexByName(o.secrets)[v1alpha1.SiblingSecret]; ok {
			parsed, _ := spec.ParseSiblings(o.secrets[i].parsed) // An invalid Secret has no keys.
			keys = append(keys, parsed.Keys...)
		}
	}
	return keys
}
