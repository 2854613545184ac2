package main

import (
	"log"
	"maps"
	"slices"
	"strings"
	"unicode"

	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/hack/dist/pack"
)

const (
	olmPackage  = "anyvip"
	olmChannel  = "candidate"
	catalogName = "catalog.yaml"
)

// linuxArchs are those of a whole release.
var linuxArchs = []string{"amd64", "arm64", "ppc64le"}

// addOLM adds the bundle and the catalog, as folders and as images, and olm.yaml, which
// subscribes to them. The operator runs from operand, an image for archs.
func (r release) addOLM(files pack.Tree, src sources, operand string, archs []string) {
	if archs == nil {
		archs = linuxArchs
	}
	addImage := func(suffix string, content pack.Tree, labels map[string]string) string {
		var images []pack.Image
		for _, arch := range archs {
			images = append(images, pack.Image{Arch: arch, Files: content, Config: oci.ImageConfig{Labels: labels}})
		}
		files.Add("olm/"+suffix, content)
		return r.addImage(files, "-"+suffix, images)
	}
	const prefix = "operators.operatorframework.io."
	labels := map[string]string{
		prefix + "bundle.mediatype.v1":       "registry+v1",
		prefix + "bundle.manifests.v1":       "manifests/",
		prefix + "bundle.metadata.v1":        "metadata/",
		prefix + "bundle.package.v1":         olmPackage,
		prefix + "bundle.channels.v1":        olmChannel,
		prefix + "bundle.channel.default.v1": olmChannel,
	}
	csv := r.csv(src, operand, archs)
	inBundle, beside := place(clone(src.operator), csv, operand)
	bundle := pack.Tree{"metadata/annotations.yaml": pack.Text(must(yaml.Marshal(object{"annotations": labels})))}
	for _, o := range append(inBundle, csv) {
		bundle["manifests/"+nameOf(o)+"."+strings.ToLower(get[string](o, "kind"))+".yaml"] = pack.Text(must(yaml.Marshal(o)))
	}
	bundleImage := addImage("bundle", bundle, labels)

	catalogObjects := r.catalog(csv, bundleImage)
	catalogFile := yamlStream(catalogObjects)
	catalog := pack.Tree{"configs/" + olmPackage + "/" + catalogName: pack.Text(catalogFile)}
	catalog.Add("cache", catalogCache(catalogObjects, catalogFile, csv))
	catalogImage := addImage("catalog", catalog, map[string]string{prefix + "index.configs.v1": "/configs"})
	get[object](ofKind(src.subscription, "CatalogSource")[0], "spec")["image"] = catalogImage
	files["olm.yaml"] = pack.Text(yamlStream(slices.Concat(beside, src.subscription)))
}

// csv is all of the ClusterServiceVersion but its install strategy.
func (r release) csv(src sources, operand string, archs []string) object {
	csv := configObject("olm/csv.yaml")
	meta, spec := get[object](csv, "metadata"), get[object](csv, "spec")
	meta["name"] = olmPackage + ".v" + r.semver
	for _, arch := range archs {
		get[object](meta, "labels")["operatorframework.io/arch."+arch] = "supported"
	}
	maps.Copy(get[object](meta, "annotations"), object{
		"alm-examples":   string(indentedJSON(src.samples)),
		"containerImage": operand,
		// A catalog of this release alone upgrades any earlier one.
		"olm.skipRange": "<" + r.semver,
		"operatorframework.io/suggested-namespace-template": string(indentedJSON(ofKind(src.operator, "Namespace")[0])),
	})
	var owned []object
	for _, crd := range ofKind(src.operator, "CustomResourceDefinition") {
		owned = append(owned, describe(crd))
	}
	maps.Copy(spec, object{
		"version":                   r.semver,
		"icon":                      []object{{"mediatype": "image/svg+xml", "base64data": configFile("olm/icon.svg")}},
		"relatedImages":             []object{{"name": "anyvip", "image": operand}},
		"customresourcedefinitions": object{"owned": owned},
	})
	return csv
}

// place gives each of the operator's objects its place: in csv's install strategy, in
// the bundle, or beside it if no bundle may hold its kind.
func place(objects []object, csv object, operand string) (inBundle, beside []object) {
	var deployments, permissions []object
	bound := map[string]string{} // ClusterRole to service account
	for _, binding := range ofKind(objects, "ClusterRoleBinding") {
		bound[get[string](binding, "roleRef", "name")] = get[string](get[[]any](binding, "subjects")[0].(object), "name")
	}
	rules := map[string][]any{} // by service account
	for _, o := range objects {
		delete(get[object](o, "metadata"), "namespace")
		switch kind := get[string](o, "kind"); kind {
		case "ServiceAccount", "ClusterRoleBinding": // OLM makes these from the permissions
		case "ClusterRole":
			if account := bound[nameOf(o)]; account != "" {
				rules[account] = append(rules[account], get[[]any](o, "rules")...)
			} else {
				inBundle = append(inBundle, o)
			}
		case "Deployment":
			manager := get[[]any](o, "spec", "template", "spec", "containers")[0].(object)
			manager["image"] = operand
			manager["args"] = append(get[[]any](manager, "args"), "--agent-image=$(RELATED_IMAGE_ANYVIP)")
			manager["env"] = append(get[[]any](manager, "env"), object{"name": "RELATED_IMAGE_ANYVIP", "value": operand})
			deployments = append(deployments, object{"name": nameOf(o), "label": get[object](o, "metadata", "labels"), "spec": o["spec"]})
		// Roles stay out of the CSV's permissions, which OLM extends to every namespace
		// in its AllNamespaces mode: each agent could then read all the cluster's Secrets.
		case "RoleBinding":
			for _, subject := range get[[]any](o, "subjects") {
				delete(subject.(object), "namespace") // it is then the binding's
			}
			inBundle = append(inBundle, o)
		case "Role", "CustomResourceDefinition":
			inBundle = append(inBundle, o)
		case "Namespace", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding":
			beside = append(beside, o)
		default:
			log.Panicf("say where a %s goes in the OLM bundle", kind)
		}
	}
	for _, account := range slices.Sorted(maps.Keys(rules)) {
		permissions = append(permissions, object{"serviceAccountName": account, "rules": rules[account]})
	}
	get[object](csv, "spec")["install"] = object{"strategy": "deployment", "spec": object{"deployments": deployments, "clusterPermissions": permissions}}
	return inBundle, beside
}

// describe tells a console how to show a CRD's fields.
func describe(crd object) object {
	schema, kind := crdSchema(crd), get[string](crd, "spec", "names", "kind")
	d := object{
		"name": nameOf(crd), "kind": kind, "version": crdVersion(crd)["name"],
		"displayName": inWords(kind), "description": description(schema),
	}
	for _, part := range []string{"spec", "status"} {
		parent, ok := get[object](schema, "properties")[part].(object)
		if !ok {
			continue
		}
		fields := get[object](parent, "properties")
		var descriptors []object
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			field := get[object](fields, name)
			descriptor := object{"path": name, "displayName": inWords(name), "description": description(field)}
			if name == "conditions" {
				descriptor["x-descriptors"] = []string{"urn:alm:descriptor:io.kubernetes.conditions"}
			} else if field["type"] == "boolean" {
				descriptor["x-descriptors"] = []string{"urn:alm:descriptor:com.tectonic.ui:booleanSwitch"}
			}
			descriptors = append(descriptors, descriptor)
		}
		d[part+"Descriptors"] = descriptors
	}
	return d
}

func description(schema object) string {
	text, _ := schema["description"].(string)
	return strings.Join(strings.Fields(text), " ")
}

// inWords turns BGPNodeState into "BGP Node State", and podCIDRs into "Pod CIDRs".
func inWords(name string) string {
	words := strings.ToUpper(name[:1])
	for i, c := range name[1:] {
		rest := name[i+2:]
		if unicode.IsUpper(c) && (unicode.IsLower(rune(name[i])) || len(rest) > 1 && unicode.IsLower(rune(rest[0]))) {
			words += " "
		}
		words += string(c)
	}
	return strings.NewReplacer("Bfd", "BFD", "Cidrs", "CIDRs", "Macs", "MACs", "Vips", "VIPs").Replace(words)
}

// catalog is a file-based catalog of this one release.
func (r release) catalog(csv object, bundleImage string) []object {
	meta, spec := get[object](csv, "metadata"), get[object](csv, "spec")
	properties := []object{{"type": "olm.package", "value": object{"packageName": olmPackage, "version": r.semver}}}
	for _, crd := range get[[]object](spec, "customresourcedefinitions", "owned") {
		properties = append(properties, object{"type": "olm.gvk", "value": object{"group": v1alpha1.GroupVersion.Group, "version": crd["version"], "kind": crd["kind"]}})
	}
	// From this a console shows the operator without pulling the bundle.
	shown := object{"annotations": meta["annotations"], "labels": meta["labels"], "crdDescriptions": spec["customresourcedefinitions"]}
	for _, key := range []string{"description", "displayName", "installModes", "keywords", "maturity", "minKubeVersion", "provider"} {
		shown[key] = spec[key]
	}
	properties = append(properties, object{"type": "olm.csv.metadata", "value": shown})
	return []object{
		{"schema": "olm.package", "name": olmPackage, "defaultChannel": olmChannel, "icon": get[[]object](spec, "icon")[0]},
		{"schema": "olm.channel", "package": olmPackage, "name": olmChannel, "entries": []object{
			{"name": nameOf(csv), "skipRange": get[string](meta, "annotations", "olm.skipRange")},
		}},
		{
			"schema": "olm.bundle", "package": olmPackage, "name": nameOf(csv), "image": bundleImage, "properties": properties,
			"relatedImages": append(get[[]object](spec, "relatedImages"), object{"name": "bundle", "image": bundleImage}),
		},
	}
}
