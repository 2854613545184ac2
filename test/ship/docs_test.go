package ship

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/internal/cli"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
	"anyvip.dev/anyvip/test/release"
)

// pages returns the manual's text by path.
func pages(t testing.TB) map[string]string {
	texts := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		paths, _ := filepath.Glob(filepath.Join(lab.Root(t), pattern))
		for _, path := range paths {
			texts[path] = release.Read(t, path)
		}
	}
	return texts
}

var fence = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")

func blocks(page string, languages ...string) (found []string) {
	for _, m := range fence.FindAllStringSubmatch(page, -1) {
		if slices.Contains(languages, m[1]) {
			found = append(found, m[2])
		}
	}
	return found
}

// anyvip runs the CLI in dir, with kubectl on its path.
func anyvip(t testing.TB, dir, stdin string, args ...string) (string, error) {
	cmd := exec.Command(lab.Binary(t, "anyvip"), args...)
	cmd.Dir, cmd.Stdin, cmd.Env = dir, strings.NewReader(stdin), []string{"PATH=" + filepath.Dir(lab.Tool(t, "kubectl"))}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// checkExamples puts each sample, overlay and YAML block of the manual before the API
// server, anyvip validate and the JSON schema. A block must be YAML even if it holds no resource.
func checkExamples(t *testing.T, dist string, api *apiserver.Server) {
	root := lab.Root(t)
	examples := map[string][]string{}
	for path, page := range pages(t) {
		examples[path] = blocks(page, "yaml")
	}
	samples, _ := filepath.Glob(filepath.Join(root, "config/samples/*.yaml"))
	for _, path := range samples {
		examples[path] = []string{release.Read(t, path)}
	}
	overlays, _ := filepath.Glob(filepath.Join(root, "config/gitops/clusters/*"))
	for _, path := range overlays {
		examples[path] = []string{release.Run(t, path, lab.Tool(t, "kubectl"), "kustomize")}
	}

	var all string
	applied := 0
	for path, texts := range examples {
		for _, text := range texts {
			if strings.HasPrefix(text, "# kustomization.yaml") {
				dir := copyConfig(t)
				write(t, dir, "kustomization.yaml", strings.ReplaceAll(text, "path/to/anyvip/", ""))
				release.Run(t, dir, lab.Tool(t, "kubectl"), "kustomize")
				continue
			}
			forAgents := false
			for _, o := range release.Parse(t, text) {
				if !strings.Contains(o.GetAPIVersion(), "anyvip") && !slices.Contains([]string{"Secret", "Service", "RoleBinding"}, o.GetKind()) {
					continue
				}
				forAgents = forAgents || slices.Contains([]string{"BGPPeer", "VIPAdvertisement", "AddressPool"}, o.GetKind())
				if o.GetNamespace() != "" || o.GetKind() == "Secret" || o.GetKind() == "Service" {
					o.SetNamespace("default")
				}
				data, err := o.MarshalJSON()
				lab.Must(t, err)
				all += "---\n" + string(data) + "\n"
				if err := api.Client.Create(t.Context(), &o, client.DryRunAll, client.FieldValidation("Strict")); err != nil {
					t.Errorf("%s: %v", path, err)
				}
				applied++
			}
			if forAgents {
				if out, err := anyvip(t, "", text, "validate", "-"); err != nil {
					t.Errorf("%s: %s", path, out)
				}
			}
		}
	}
	if applied < 20 || samples == nil || overlays == nil {
		t.Errorf("found only %d objects, the samples %q and the overlays %q", applied, samples, overlays)
	}
	for _, fault := range schemaFaults(t, dist, all) {
		t.Errorf("the JSON schema refuses %s", fault)
	}
}

var (
	link    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)`)
)

// anchors are those that a Markdown viewer gives a page's headings.
func anchors(page string) (all []string) {
	for _, m := range heading.FindAllStringSubmatch(fence.ReplaceAllString(page, ""), -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(m[1]), "")
		all = append(all, strings.ReplaceAll(words, " ", "-"))
	}
	return all
}

func TestLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	all := pages(t)
	for path, page := range all {
		for _, m := range link.FindAllStringSubmatch(fence.ReplaceAllString(page, ""), -1) {
			target := path
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(path), m[1])
			}
			if _, err := os.Stat(target); err != nil || m[2] != "" && !slices.Contains(anchors(all[target]), m[2]) {
				t.Errorf("%s has the broken link %s", path, m[0])
			}
		}
	}
}

var invocation = regexp.MustCompile(`(?m)(?:^\s*(?:\$ )?(?:sudo )?(?:\S*bin/)?|\| |&& |<\()anyvip ([^|&>#)\n]*)`)

func TestCommandsExist(t *testing.T) {
	t.Parallel()
	scripts := map[string]string{}
	for path, page := range pages(t) {
		scripts[path] = strings.Join(blocks(page, "sh", "console"), "\n")
	}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		scripts[cmd.CommandPath()] = cmd.Example
		if cmd.Example == "" {
			t.Errorf("the help of %q has no example", cmd.CommandPath())
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(cli.New())

	quoted, found := regexp.MustCompile(`"[^"]*"|'[^']*'`), 0
	for where, script := range scripts {
		for _, m := range invocation.FindAllStringSubmatch(strings.ReplaceAll(script, "\\\n", ""), -1) {
			found++
			root := cli.New()
			root.InitDefaultCompletionCmd()
			cmd, args, err := root.Find(strings.Fields(quoted.ReplaceAllString(m[1], "text")))
			if err == nil {
				err = cmd.ParseFlags(args)
			}
			if err == nil {
				err = cmd.ValidateArgs(cmd.Flags().Args())
			}
			if err == nil {
				err = cmd.ValidateRequiredFlags()
			}
			if err != nil || !cmd.Runnable() {
				t.Errorf("%s: anyvip %s: %v", where, m[1], err)
			}
		}
	}
	if found < 30 {
		t.Errorf("found only %d commands", found)
	}
}

func TestGitOpsCheck(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(copyConfig(t), "config/gitops")
	check := func(valid bool, want string) {
		t.Helper()
		out, err := anyvip(t, dir, "", "validate", "--clusters", "clusters/east/", "clusters/west-blue/", "clusters/west-green/")
		if (err == nil) != valid || !strings.Contains(out, want) {
			t.Errorf("got %v, want %q in:\n%s", err, want, out)
		}
	}
	check(true, "10.200.2.2 is also used by VIPAdvertisement/ingress in clusters/west-blue/; their ranks differ")

	const green = "clusters/west-green/kustomization.yaml"
	write(t, dir, green, strings.Replace(release.Read(t, dir, green), "10.200.3.1", "10.200.1.1", 1))
	check(false, "clusters/west-green/: VIPAdvertisement/api: 10.200.1.1 is also used by VIPAdvertisement/api in clusters/east/: use another")
	write(t, dir, green, "resources: [../../base]")
	check(false, "addresses")
	write(t, dir, green, "resources: [../../bsae]")
	check(false, "clusters/west-green/: kubectl kustomize: ")
}
