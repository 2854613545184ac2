package operator

import (
	"fmt"
	"strings"
	"testing"

	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

func TestObjectsPastTheLimitAreRefusedAndOlderOnesStand(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	undisturbed := s.leaf.Hold(lab.VIP)
	var many strings.Builder
	for i := range 32 {
		var addresses []string
		for j := range 64 {
			addresses = append(addresses, fmt.Sprintf("10.200.%d.%d", i+1, j))
		}
		many.WriteString(advertise(fmt.Sprintf("many%02d", i), strings.Join(addresses, ", "), "suspend: true"))
	}
	s.Apply(many.String())
	s.waitStatus(vip, "many31", "Ready=False/InvalidObject")
	s.waitStatus(vip, "many30", "Ready=False/Suspended")
	lab.Must(t, contains(s.nodes[0].agent.WaitProblem(reason.InvalidObject).Message, "more static addresses than the limit of 2000"))
	lab.Must(t, contains(s.nodes[0].Page("/metrics"), `transitions_total{advertisement="many00"`))

	s.kubectl("delete", "vip", "many00")
	s.waitStatus(vip, "many31", "Ready=False/Suspended")
	s.fabric.Until("the deleted object has no metrics", func() bool { return !strings.Contains(s.nodes[0].Page("/metrics"), "many00") })
	undisturbed()
}
