package main

import (
	"archive/tar"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"io"
	"maps"
	"slices"

	"anyvip.dev/anyvip/hack/dist/pack"
)

// catalogCache returns opm's cache, in its JSON format, of a catalog with one bundle.
//
// The OLM of OpenShift 4.19 serves a catalog only together with a cache, and opm stops unless the
// cache's digest fits both. opm itself could write one, but the digest covers the files' modes,
// and those that opm gives them keep other users from reading them in an image.
func catalogCache(catalog []object, catalogFile []byte, csv object) pack.Tree {
	pkg, channel, bundle := catalog[0], catalog[1], catalog[2]
	name := get[string](bundle, "name")

	var providedAPIs, properties []object
	for _, property := range get[[]object](bundle, "properties") {
		if property["type"] == "olm.gvk" {
			providedAPIs = append(providedAPIs, get[object](property, "value"))
		}
		if property["type"] != "olm.csv.metadata" { // opm serves this as a CSV instead.
			properties = append(properties, object{"type": property["type"], "value": string(must(json.Marshal(property["value"])))})
		}
	}
	// A console is shown this CSV, which lists the bundle's image too.
	shown, shownSpec := maps.Clone(csv), maps.Clone(get[object](csv, "spec"))
	shownSpec["relatedImages"] = bundle["relatedImages"]
	shown["spec"] = shownSpec
	csvJSON := string(must(json.Marshal(shown)))
	entries := map[string][]byte{
		"packages.json": must(json.Marshal(object{olmPackage: object{
			"name": olmPackage, "icon": pkg["icon"], "defaultChannel": olmChannel,
			"Channels": object{olmChannel: object{
				"Name": olmChannel, "Head": name,
				"Bundles": object{name: object{"package": olmPackage, "channel": olmChannel, "name": name}},
			}},
		}})),
		olmPackage + "_" + olmChannel + "_" + name + ".json": must(json.Marshal(object{
			"csvName": name, "packageName": olmPackage, "channelName": olmChannel, "bundlePath": bundle["image"],
			"version": get[string](csv, "spec", "version"), "skipRange": get[[]object](channel, "entries")[0]["skipRange"],
			"providedApis": providedAPIs, "properties": properties, "csvJson": csvJSON, "object": []string{csvJSON},
		})),
	}

	digest := fnv.New64a()
	writeDigestedTar(digest, map[string][]byte{olmPackage: nil, olmPackage + "/" + catalogName: catalogFile})
	writeDigestedTar(digest, entries)
	cache := pack.Tree{"digest": pack.Text(fmt.Appendf(nil, "%x", digest.Sum(nil)))}
	for name, data := range entries {
		cache["cache/"+name] = pack.Text(data)
	}
	return cache
}

// writeDigestedTar writes a folder as opm archives it for the digest, with the modes
// that package pack gives it in an image. An entry with no data is a folder.
func writeDigestedTar(w io.Writer, entries map[string][]byte) {
	archive := tar.NewWriter(w)
	for _, name := range append([]string{"."}, slices.Sorted(maps.Keys(entries))...) {
		data := entries[name]
		header := tar.Header{Name: name, Typeflag: tar.TypeReg, Mode: 0o644, Size: int64(len(data))}
		if data == nil {
			header.Typeflag, header.Mode = tar.TypeDir, 0o755
		}
		must(0, archive.WriteHeader(&header))
		must(archive.Write(data))
	}
	must(0, archive.Close())
}
