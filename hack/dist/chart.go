package main

import (
	"bytes"
	"io/fs"
	"os"

	"sigs.k8s.io/yaml"
)

// chart is config/helm, with the objects that its template applies the values to.
func (r release) chart(src sources) tree {
	files := tree{
		"LICENSE":                 src.license,
		"objects/default.json":    text(indentedJSON(src.operator)),
		"objects/monitoring.json": text(indentedJSON(src.monitoring)),
		"objects/baremetal.json":  text(indentedJSON(src.baremetal)),
	}
	must(0, fs.WalkDir(os.DirFS("config/helm"), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = text(configFile("helm/" + name))
		}
		return err
	}))
	chart := configObject("helm/Chart.yaml")
	chart["version"], chart["appVersion"] = r.semver, r.version
	files["Chart.yaml"] = text(must(yaml.Marshal(chart)))
	files["values.yaml"] = text(bytes.Replace(files["values.yaml"].data, []byte("localhost/anyvip:dev"), []byte(r.image.String()), 1))
	return tree{}.add("anyvip", files)
}
