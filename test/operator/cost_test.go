package operator

import (
	"fmt"
	"os/exec"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/lab"
)

// BenchmarkCostOfStatus gives three simulated nodes 1,000 advertisements.
func BenchmarkCostOfStatus(b *testing.B) {
	const count = 1000
	s := &site{control: startControl(b)}
	var vips []v1alpha1.VIPStatus
	for i := range count {
		name, address := fmt.Sprint("many", i), fmt.Sprintf("10.200.%d.%d", 10+i/250, 1+i%250)
		s.create(lab.CheckedVIP(name, address, 81))
		vips = append(vips, v1alpha1.VIPStatus{
			Advertisement: name, Generation: 1, From: v1alpha1.OriginAPI, Address: address, State: v1alpha1.VIPAnnounced, Peers: []string{"tor"}, Since: metav1.Now(),
		})
	}
	for _, name := range []string{"n1", "n2", "n3"} {
		s.addNode(name, nil)
		state := &v1alpha1.BGPNodeState{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: v1alpha1.NodeStatus{Node: name, VIPs: vips}}
		lab.Must(b, s.Client.Create(b.Context(), state))
	}
	for i := range count {
		s.waitStatus(vip, fmt.Sprint("many", i), "3/3 nodes announcing")
	}
	s.manager.Stop(syscall.SIGTERM)

	args := []string{"status", "--kubeconfig", s.Admin.Kubeconfig()}
	lab.TimeCommand(b, "anyvip status", args...)
	status := exec.Command(lab.Binary(b, "anyvip"), args...)
	lab.Must(b, status.Run())
	fmt.Printf("  %-32s %v\n", "of which its own CPU time", status.ProcessState.UserTime()+status.ProcessState.SystemTime())
}
