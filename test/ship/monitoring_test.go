package ship

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"anyvip.dev/anyvip/test/lab"
	"anyvip.dev/anyvip/test/release"
)

// rulesFile is the PrometheusRule as Prometheus reads it, and its alerts.
func rulesFile(t testing.TB) (file string, alerts []any) {
	spec := release.Parse(t, release.Read(t, lab.Root(t), "config/monitoring/rules.yaml"))[0].Object["spec"]
	data, err := json.Marshal(spec)
	lab.Must(t, err)
	return string(data), release.At(spec, "groups", 0, "rules").([]any)
}

func dashboardQueries(t testing.TB) (queries []string) {
	dashboard := release.Parse(t, release.Read(t, lab.Root(t), "config/monitoring/dashboard.json"))[0]
	for _, panel := range dashboard.Object["panels"].([]any) {
		for _, target := range release.At(panel, "targets").([]any) {
			queries = append(queries, release.At(target, "expr").(string))
		}
	}
	return queries
}

func TestAlerts(t *testing.T) {
	t.Parallel()
	dir, cases := t.TempDir(), release.Read(t, "testdata/alerts.yaml")
	rules, alerts := rulesFile(t)
	write(t, dir, "rules.yaml", rules)
	release.Run(t, dir, lab.Tool(t, "promtool"), "test", "rules", write(t, dir, "cases.yaml", cases))

	runbook := anchors(release.Read(t, lab.Root(t), "docs/monitoring.md"))
	for _, alert := range alerts {
		name := release.At(alert, "alert").(string)
		url := "docs/monitoring.md#" + strings.ToLower(name)
		wantEqual(t, "the link of "+name, release.At(alert, "annotations", "runbook_url"), url)
		if !slices.Contains(runbook, strings.ToLower(name)) || !strings.Contains(cases, url) {
			t.Errorf("%s needs an entry in the runbook, and a case in which it fires", name)
		}
	}

	panels := "groups:\n- name: dashboard\n  rules:\n"
	for i, query := range dashboardQueries(t) {
		panels += fmt.Sprintf("  - {record: panel%d, expr: %q}\n", i, query)
	}
	release.Run(t, dir, lab.Tool(t, "promtool"), "check", "rules", write(t, dir, "dashboard.yaml", panels))
}

func scrape(address string) (string, error) {
	response, err := http.Get("http://" + address + "/metrics")
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	return string(page), err
}

var (
	series    = regexp.MustCompile(`(anyvip_\w+)(?:\{([^}]*)\})?`)
	labelName = regexp.MustCompile(`(\w+)(?:=|!=|=~|!~)"`)
)

// missingMetrics says which metrics or labels the alerts, their tests, the dashboard
// and the manual use that are not on the page, or the other way round.
func missingMetrics(t testing.TB, page string) error {
	exported := map[string][]string{}
	for line := range strings.Lines(page) {
		if strings.HasPrefix(line, "anyvip_") {
			m := series.FindStringSubmatch(line)
			exported[m[1]] = []string{"instance", "cluster"} // Prometheus adds these
			for _, label := range labelName.FindAllStringSubmatch(m[2], -1) {
				exported[m[1]] = append(exported[m[1]], label[1])
			}
		}
	}
	manual := release.Read(t, lab.Root(t), "docs/monitoring.md")
	uses := append(dashboardQueries(t), manual, release.Read(t, "testdata/alerts.yaml"))
	_, alerts := rulesFile(t)
	for _, alert := range alerts {
		uses = append(uses, release.At(alert, "expr").(string))
	}
	for _, m := range series.FindAllStringSubmatch(strings.Join(uses, "\n"), -1) {
		if exported[m[1]] == nil {
			return fmt.Errorf("nothing exports %s", m[1])
		}
		for _, label := range labelName.FindAllStringSubmatch(m[2], -1) {
			if !slices.Contains(exported[m[1]], label[1]) {
				return fmt.Errorf("%s has no label %s", m[1], label[1])
			}
		}
	}
	for name := range exported {
		if !strings.Contains(manual, name) {
			return fmt.Errorf("the manual does not list %s", name)
		}
	}
	return nil
}
