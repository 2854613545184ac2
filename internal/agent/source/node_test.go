package source

import (
	"encoding/json"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
)

func TestWhichDrainsOutlastAReboot(t *testing.T) {
	annotated := func(owner string) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1alpha1.DrainAnnotationPrefix + owner: "why"}}}
	}
	for name, c := range map[string]struct {
		node              *corev1.Node
		drains, afterBoot bool
	}{
		"cordoned":   {&corev1.Node{Spec: corev1.NodeSpec{Unschedulable: true}}, false, false},
		"admin":      {annotated("admin"), true, true},
		"metal3":     {annotated("metal3"), true, false},
		"autoscaler": {&corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: autoscalerTaint}}}}, true, false},
		"deleting":   {&corev1.Node{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{}}}, true, false},
		"deleted":    {nil, true, false},
	} {
		n := observeNode(c.node, &nodeState{})
		drains := !n.drain().OK()
		for i := range n.Drains {
			if n.Drains[i].Boot != "" {
				n.Drains[i].Boot = "an earlier one"
			}
		}
		if afterBoot := !n.drain().OK(); drains != c.drains || afterBoot != c.afterBoot {
			t.Errorf("%s: drains %v, and after a reboot %v", name, drains, afterBoot)
		}
	}
	if n := observeNode(nil, nil); n != nil {
		t.Errorf("a Node that is not registered yet gave %+v", n)
	}
}

func TestCacheKeepsWhatItCanRead(t *testing.T) {
	var state storedObjects
	text := `{"newer": 1, "peers": [{"spec": {"localASN": "of a newer type"}}, {"spec": {"localASN": 7, "newer": true}}]}`
	if err := json.Unmarshal([]byte(text), &state); err != nil || len(state.Peers) != 1 || state.Peers[0].Spec.LocalASN != 7 {
		t.Errorf("got %+v, %v", state, err)
	}
}
