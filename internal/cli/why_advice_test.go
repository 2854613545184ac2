package cli

import (
	"os"
	"regexp"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
)

func TestEveryReasonHasAdvice(t *testing.T) {
	source, err := os.ReadFile("../../api/v1alpha1/reasons.go")
	if err != nil {
		t.Fatal(err)
	}
	reasons := regexp.MustCompile(`Reason = "(\w+)"`).FindAllSubmatch(source, -1)
	if len(reasons) == 0 {
		t.Fatal("found no reasons")
	}
	for _, r := range reasons {
		if allAdvice[v1alpha1.Reason(r[1])] == "" {
			t.Errorf("why has no advice for %s", r[1])
		}
	}
}
