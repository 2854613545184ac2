package kube

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestTakingInAnyPortionsMirrorsTheAPI(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	w := newWatch(func(n *corev1.Node) *string { return &n.Spec.PodCIDR }, func() {})
	node := func(name, value string) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{PodCIDR: value}}
	}
	if _, upToDate := w.Take(1); upToDate {
		t.Error("it is up to date before the first listing")
	}
	api, mirror, reflector := map[string]string{}, map[string]string{}, store[string]{w}
	for step := range 2000 {
		name, value := fmt.Sprint(random.IntN(8)), fmt.Sprint(random.IntN(3))
		var err error
		switch {
		case step%20 == 0: // A new listing, after changes that were missed.
			delete(api, name)
			api[value] = name
			var all []any
			for name, value := range api {
				all = append(all, node(name, value))
			}
			err = reflector.Replace(all, "")
		case random.IntN(3) == 0:
			delete(api, name)
			err = reflector.Delete(node(name, value))
		default:
			api[name] = value
			err = reflector.Update(node(name, value))
		}
		changes, upToDate := w.Take(random.IntN(3))
		for name, value := range changes {
			delete(mirror, name.Name)
			if value != nil {
				mirror[name.Name] = *value
			}
		}
		if err != nil || upToDate && !maps.Equal(mirror, api) {
			t.Fatalf("step %d: the mirror has %v, and the API %v: %v", step, mirror, api, err)
		}
	}
}
