package main

import (
	"bytes"
	"io/fs"
	"os"

	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/hack/dist/pack"
)

// chart is config/helm, with the objects that its template applies the values to.
func (r release) chart(src sources) pack.Tree {
	files := pack.Tree{
		"LICENSE":                 src.license,
		"objects/default.json":    pack.Text(indentedJSON(src.operator)),
		"objects/monitoring.json": pack.Text(indentedJSON(src.monitoring)),
		"objects/baremetal.json":  pack.Text(indentedJSON(src.baremetal)),
	}
	must(0, fs.WalkDir(os.DirFS("config/helm"), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = pack.Text(configFile("helm/" + name))
		}
		return err
	}))
	chart := configObject("helm/Chart.yaml")
	chart["version"], chart["appVersion"] = r.semver, r.version
	files["Chart.yaml"] = pack.Text(must(yaml.Marshal(chart)))
	files["values.yaml"] = pack.Text(bytes.Replace(files["values.yaml"].Data, []byte("localhost/anyvip:dev"), []byte(r.image.String()), 1))
	return pack.Tree{}.Add("anyvip", files)
}
