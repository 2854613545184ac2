// Command olmcheck runs the Operator Framework's validators on a bundle, and fails on
// any error or warning. It is a module of its own, so that their dependencies have no
// say in the versions that anyvip is built with.
package main

import (
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/operator-framework/api/pkg/manifests"
	"github.com/operator-framework/api/pkg/validation"
)

func main() {
	bundle, err := manifests.GetBundleFromDir(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	// Of the rest, one pulls images and the others are for older formats.
	validators := append(validation.DefaultBundleValidators,
		validation.OperatorHubV2Validator, validation.StandardCategoriesValidator, validation.StandardCapabilitiesValidator,
		validation.ObjectValidator, validation.AlphaDeprecatedAPIsValidator, validation.GoodPracticesValidator)
	faults := 0
	for _, result := range validators.Validate(bundle.ObjectsToValidate()...) {
		for _, fault := range append(result.Errors, result.Warnings...) {
			// Only agents write that kind.
			if text := fault.Error(); !strings.Contains(text, "BGPNodeState") || !strings.Contains(text, "should have an example") {
				fmt.Println(text)
				faults++
			}
		}
	}
	if faults > 0 {
		os.Exit(1)
	}
	fmt.Println(bundle.Name, "is valid")
}
