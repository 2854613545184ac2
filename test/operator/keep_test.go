package operator

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

func TestDeletedPasswordStaysInUse(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, lab.Options{Router: lab.BIRD, Password: password})
	s.createPassword()
	s.Apply(s.fabric.Peers(usePassword, lab.PatientBFD) + advertise("api", lab.VIP))
	s.startAgents()
	s.waitAll(lab.VIP)
	defer s.leaf.HoldSessions()()
	s.kubectl("delete", "secret", "bgp", "--namespace", v1alpha1.DefaultNamespace)
	s.nodes[0].agent.WaitProblem(reason.SecretDeleted)
	s.nodes[0].backend.WaitProbes(3)
	s.createPassword()
	s.nodes[0].agent.WaitStatus(func(status v1alpha1.NodeStatus) bool { return len(status.Problems) == 0 })
}

func TestDrainsAtOnceLeaveOneNode(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, lab.Options{Router: lab.BIRD})
	s.Apply(s.fabric.Peers(lab.PatientBFD) + advertise("api", lab.VIP))
	s.startAgents()
	s.waitStatus(vip, "api", "3/3 nodes announcing")
	errs := make([]error, len(s.nodes))
	var drains sync.WaitGroup
	for i, n := range s.nodes {
		drains.Go(func() { _, errs[i] = s.anyvip("drain", n.Name) })
	}
	drains.Wait()
	refused := slices.IndexFunc(errs, func(err error) bool { return err != nil })
	lab.Must(t, lab.Expect(refused >= 0, "no drain was refused"))
	mustFail(t, errs[refused], "no other node announces "+lab.VIP)
	s.leaf.WaitVia(lab.VIP, fmt.Sprint("n", refused+1))
}
