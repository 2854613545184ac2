// Opmcheck opens a catalog and its cache as the opm of OpenShift 4.19 does, and checks
// that the cache answers as one that opm has built itself. It is a module of its own,
// so that anyvip does not depend on the Operator Framework.
//
//	opmcheck CATALOG CACHE
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/operator-framework/operator-registry/pkg/cache"
)

func main() {
	ctx, catalog := context.Background(), os.DirFS(os.Args[1])
	shipped := must(cache.New(os.Args[2]))
	must(0, shipped.CheckIntegrity(ctx, catalog))
	must(0, shipped.Load(ctx))

	scratch := must(os.MkdirTemp("", "opmcheck"))
	defer os.RemoveAll(scratch)
	built := must(cache.New(scratch))
	must(0, cache.LoadOrRebuild(ctx, built, catalog))

	if got, want := answers(ctx, shipped), answers(ctx, built); got != want {
		log.Panicf("the cache answers\n%s\nand opm's own\n%s", got, want)
	}
	fmt.Println(must(shipped.ListPackages(ctx)))
}

// answers has what OLM asks of a catalog, to resolve a subscription and to show the package.
func answers(ctx context.Context, c cache.Cache) string {
	all := []any{must(c.ListBundles(ctx))}
	for _, name := range must(c.ListPackages(ctx)) {
		pkg := must(c.GetPackage(ctx, name))
		var csv v1alpha1.ClusterServiceVersion
		must(0, json.Unmarshal([]byte(must(c.GetBundleForChannel(ctx, name, pkg.DefaultChannelName)).CsvJson), &csv))
		all = append(all, pkg, csv.Name, csv.Annotations, csv.Spec.Icon, csv.Spec.InstallModes, csv.Spec.RelatedImages)
	}
	return string(must(json.Marshal(all)))
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return v
}
