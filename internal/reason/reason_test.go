package reason

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
)

const (
	module      = "anyvip.dev/anyvip/"
	thisPackage = module + "internal/reason"
	reasonType  = module + "api/v1alpha1.Reason"
)

func TestEveryReasonIsCompleteAndDefinedOnce(t *testing.T) {
	successes := []v1alpha1.Reason{Announced, Established, Allocated, Recorded, Available, Provisioned, Stored}
	camelCase := regexp.MustCompile(`^[A-Z][A-Za-z]+$`)
	// A bar or a new line would break the manual's table.
	sentences := regexp.MustCompile(`^[^|\n]+\.$`)

	listed := map[v1alpha1.Reason]int{}
	for _, topic := range Topics {
		if topic.Title == "" || !sentences.MatchString(topic.Intro) || len(topic.Reasons) == 0 {
			t.Errorf("the topic %q is incomplete", topic.Title)
		}
		for _, d := range topic.Reasons {
			listed[d.Name]++
			if !camelCase.MatchString(string(d.Name)) || !sentences.MatchString(d.Meaning) {
				t.Errorf("%q needs a name in CamelCase, and a meaning in sentences", d.Name)
			}
			if !slices.Contains([]Class{Fault, Transient, Normal}, d.Class) {
				t.Errorf("%s has the class %q", d.Name, d.Class)
			}
			if slices.Contains(successes, d.Name) {
				if d.Class != Normal || d.Advice != "" {
					t.Errorf("%s stands for success, so it must be normal and have no advice", d.Name)
				}
			} else if !sentences.MatchString(d.Advice) || strings.Contains(d.Advice, "`") {
				t.Errorf("%s needs advice, in sentences of plain text", d.Name)
			}
		}
	}
	for name := range definitions {
		if name != "" && listed[name] != 1 {
			t.Errorf("Topics has %s %d times", name, listed[name])
		}
	}
}

func TestOnlyAnUnknownReasonIsTakenForAFault(t *testing.T) {
	if IsFault("") || !IsFault("FromANewerAgent") {
		t.Error("no reason must be normal, and an unknown reason a fault")
	}
}

func TestProductUsesEveryReasonAndMakesNoOther(t *testing.T) {
	files := token.NewFileSet()
	var defined []string
	used := map[string]bool{}
	for _, pkg := range loadProduct(t, files) {
		if pkg.Path() == thisPackage {
			defined = slices.DeleteFunc(pkg.Scope().Names(), func(name string) bool {
				return pkg.Scope().Lookup(name).Type().String() != reasonType
			})
			continue
		}
		for _, object := range pkg.info.Uses {
			if object.Pkg() != nil && object.Pkg().Path() == thisPackage {
				used[object.Name()] = true
			}
		}
		for _, expr := range pkg.constantReasons() {
			t.Errorf("%s: define the reason %s in internal/reason", files.Position(expr.Pos()), types.ExprString(expr))
		}
	}
	if want := len(definitions) - 1; len(defined) != want { // The empty reason has no variable.
		t.Errorf("found %d variables for %d reasons", len(defined), want)
	}
	for _, name := range defined {
		if !used[name] {
			t.Errorf("no program gives the reason %s", name)
		}
	}
}

// checkedPackage is a package's syntax, with the type of each expression.
type checkedPackage struct {
	*types.Package
	syntax []*ast.File
	info   *types.Info
}

// constantReasons finds the constants, other than "", that serve as reasons: those of the type Reason,
// and the plain strings that go into a field or parameter of that name, as in a condition or an Event.
func (p checkedPackage) constantReasons() (found []ast.Expr) {
	check := func(expr ast.Expr, isReason bool) {
		value := p.info.Types[expr].Value
		if isReason && value != nil && value.ExactString() != `""` && !slices.Contains(found, expr) {
			found = append(found, expr)
		}
	}
	for expr, typed := range p.info.Types {
		check(expr, typed.Type.String() == reasonType)
	}
	for _, file := range p.syntax {
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.KeyValueExpr:
				check(node.Value, types.ExprString(node.Key) == "Reason")
			case *ast.AssignStmt:
				for i, value := range node.Rhs {
					check(value, strings.HasSuffix(types.ExprString(node.Lhs[i]), ".Reason"))
				}
			case *ast.CallExpr:
				function, ok := p.info.TypeOf(node.Fun).(*types.Signature)
				for i := 0; ok && i < min(len(node.Args), function.Params().Len()); i++ {
					check(node.Args[i], function.Params().At(i).Name() == "reason")
				}
			}
		}
	}
	return found
}

// loadProduct type-checks each package of this module that goes into a program.
func loadProduct(t *testing.T, files *token.FileSet) (product []checkedPackage) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	list := exec.Command("go", "list", "-deps", "-export", "-json=ImportPath,Dir,GoFiles,Export", module+"cmd/...")
	list.Env, list.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	out, err := list.Output()
	must(err)

	compiled := map[string]string{}
	config := types.Config{Importer: importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(compiled[path])
	})}
	// Each package is listed after those that it imports.
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var listed struct {
			ImportPath, Dir, Export string
			GoFiles                 []string
		}
		must(decoder.Decode(&listed))
		compiled[listed.ImportPath] = listed.Export
		if !strings.HasPrefix(listed.ImportPath, module) {
			continue
		}
		pkg := checkedPackage{info: &types.Info{Types: map[ast.Expr]types.TypeAndValue{}, Uses: map[*ast.Ident]types.Object{}}}
		for _, name := range listed.GoFiles {
			file, err := parser.ParseFile(files, filepath.Join(listed.Dir, name), nil, 0)
			must(err)
			pkg.syntax = append(pkg.syntax, file)
		}
		pkg.Package, err = config.Check(listed.ImportPath, files, pkg.syntax, pkg.info)
		must(err)
		product = append(product, pkg)
	}
	return product
}
