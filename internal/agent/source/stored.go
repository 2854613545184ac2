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

// loadFiles returns nil if the state folder has none, or they are damaged. The next save mends that.
func loadFiles(load func(name string, v any) error) *Files {
	var stored *storedFiles
	if load(statedir.FilesFile, &stored) != nil || stored == nil {
		return nil
	}
	return &Files{objects: stored.parse(), empty: stored.Empty}
}

// OfAnotherCluster reports whether the state folder dates from before the node was installed into
// another cluster. It does if the files now have none of the VIPs that it knows, or none of its keys.
func OfAnotherCluster(files *Files, load func(name string, v any) error) bool {
	last := loadFiles(load)
	if last == nil {
		return false
	}
	var api *storedObjects
	known := []objects{last.objects}
	if load(statedir.ObjectsFile, &api) == nil && api != nil {
		known = append(known, api.parse())
	}
	now := files.objects
	return len(vipsOf(last.objects)) > 0 && replaced(vipsOf(known...), vipsOf(now)) ||
		len(keysOf(last.objects)) > 0 && replaced(keysOf(known...), keysOf(now))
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
