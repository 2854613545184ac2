package source

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/spec/manifest"
)

// Files is what is in force from the files, and what is wrong with them now.
type Files struct {
	objects
	// empty names the files that had no bytes when all was last well.
	empty []string
	err   error
}

// FileOptions say which files to read, and what they must hold.
type FileOptions struct {
	Paths     []string
	Bootstrap bool
	// MayBeEmpty is true if the API can give all the objects.
	MayBeEmpty bool
}

func (o FileOptions) read(last *Files) *Files {
	loaded, err := manifest.LoadValidFiles(o.Paths...)
	return o.admit(loaded, err, last)
}

// admit takes the files' content, and the error that came with it. Each valid file comes into force.
// While any is not valid, an object that is missing may be in that one, and so it counts as refused.
func (o FileOptions) admit(loaded *manifest.Objects, err error, last *Files) *Files {
	files := &Files{objects: objects{secrets: secretVersions(loaded.Config.Secrets)}, empty: loaded.Empty, err: err}
	for i, peer := range loaded.Config.Peers {
		files.peers = append(files.peers, peerVersion{name: peer.Name, object: &loaded.Peers[i], parsed: peer})
	}
	for i, adv := range loaded.Config.Advertisements {
		files.advertisements = append(files.advertisements, advertisementVersion{name: adv.Name, object: &loaded.Advertisements[i], parsed: adv})
	}
	emptied := slices.IndexFunc(loaded.Empty, func(file string) bool { return !slices.Contains(last.empty, file) })
	where := strings.Join(o.Paths, ", ")
	switch {
	case err != nil:
	case loaded.Len() == 0 && !o.MayBeEmpty:
		files.err = errors.New(where + ": holds no resources")
	case o.Bootstrap && decide.ForBootstrap(loaded.Config.Advertisements) == nil:
		files.err = fmt.Errorf("%s: --bootstrap needs a VIPAdvertisement named %q", where, decide.BootstrapAdvertisement)
	case emptied >= 0 && files.count() < last.count():
		files.err = errors.New(loaded.Empty[emptied] + ": is empty, as if in mid-write; to drop its resources, delete it")
	default:
		return files
	}
	refused := func(string) bool { return true }
	files.peers = admit(files.peers, last.peers, refused)
	files.advertisements = admit(files.advertisements, last.advertisements, refused)
	files.secrets = admit(files.secrets, last.secrets, refused)
	files.empty = last.empty
	return files
}

// first is the reading at start. Files with a fault get their last good versions from the state folder.
// It fails only if that leaves nothing to announce, or to announce to.
func (o FileOptions) first(stored *Stored) (*Files, error) {
	loaded, err := manifest.LoadValidFiles(o.Paths...)
	files := o.admit(loaded, err, &Files{})
	if stored.files != nil && !o.Bootstrap && !stored.OfAnotherCluster(files) {
		files = o.admit(loaded, err, stored.files)
	}
	if files.err != nil && (o.Bootstrap || files.count() == 0 || !o.MayBeEmpty && (files.peers == nil || files.advertisements == nil)) {
		return nil, files.err
	}
	return files, nil
}
