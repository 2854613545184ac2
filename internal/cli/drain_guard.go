package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/clusterstatus"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/internal/wake"
)

const (
	// intentAnnotation has the time at which a command began to check whether it may drain the Node.
	intentAnnotation = "anyvip.dev/drain-intent"
	// intentLasts is when the intent of a command that was killed stops counting.
	intentLasts = time.Minute
	// maxNamed is how many VIPs and Services a refusal names.
	maxNamed = 10
)

// drainGuard drains a node unless it is the last one of a VIP or a Service.
//
// It marks the Node before it reads the cluster. Of several commands that run at once, the
// later ones therefore see the earlier ones' marks. If a mark is in the way, it steps back and tries again.
type drainGuard struct {
	client          client.Client
	namespace, node string
}

func (g drainGuard) drain(ctx context.Context, reason string) error {
	return retryWhileContended(ctx, func() (bool, error) { return g.try(ctx, reason) })
}

// retryWhileContended pauses at random, so that one of several commands that run at once gets ahead.
func retryWhileContended(ctx context.Context, try func() (contended bool, err error)) error {
	for {
		contended, err := try()
		if !contended {
			return err
		}
		if !wake.Sleep(ctx, rand.N(time.Second)) {
			return ctx.Err()
		}
	}
}

func (g drainGuard) try(ctx context.Context, reason string) (contended bool, err error) {
	if _, err := annotate(ctx, g.client, g.node, intentAnnotation, time.Now().UTC().Format(time.RFC3339)); err != nil {
		return false, err
	}
	defer func() {
		// A mark that stays runs out. The drain itself may have broken this connection.
		_, _ = annotate(context.WithoutCancel(ctx), g.client, g.node, intentAnnotation, "")
	}()
	snapshot, err := clusterstatus.Load(ctx, g.client, g.namespace)
	if err != nil {
		return false, err
	}
	servers, err := g.otherServers(ctx, snapshot.Summarize())
	if err != nil {
		return false, err
	}
	drained, intending := leavingNodes(snapshot.Nodes.Items)
	var lost []string
	for what, nodes := range servers {
		nodes = slices.DeleteFunc(nodes, func(node string) bool { return drained[node] })
		if len(nodes) == 0 {
			lost = append(lost, what)
		}
		contended = contended || !slices.ContainsFunc(nodes, func(node string) bool { return !intending[node] })
	}
	switch {
	case lost != nil:
		return false, fmt.Errorf("no other node announces %s, which would become unreachable; --force drains %s all the same", nameSome(lost), g.node)
	case contended:
		return true, nil
	}
	return false, annotateDrain(ctx, g.client, g.node, reason)
}

func nameSome(lost []string) string {
	slices.Sort(lost)
	names := strings.Join(lost[:min(len(lost), maxNamed)], ", ")
	if len(lost) > maxNamed {
		names += fmt.Sprintf(" and %d more", len(lost)-maxNamed)
	}
	return names
}

// lostByDrain reports whether a node draws traffic for v that a drain would take from it.
func lostByDrain(v v1alpha1.VIPStatus) bool {
	return !v.PodNetwork && (v.State == v1alpha1.VIPAnnounced || v.State == v1alpha1.VIPLastResort)
}

// leavingNodes returns the nodes that are marked to drain, whatever they report so far, and those that may be next.
func leavingNodes(nodes []corev1.Node) (drained, intending map[string]bool) {
	drained, intending = map[string]bool{}, map[string]bool{}
	for _, node := range nodes {
		// Metal3's annotation may be from before a reboot, and so only the node's report tells.
		drained[node.Name] = slices.ContainsFunc(slices.Collect(maps.Keys(node.Annotations)), func(key string) bool {
			return strings.HasPrefix(key, v1alpha1.DrainAnnotationPrefix) && key != v1alpha1.Metal3DrainAnnotation
		})
		since, err := time.Parse(time.RFC3339, node.Annotations[intentAnnotation])
		intending[node.Name] = err == nil && time.Since(since).Abs() < intentLasts
	}
	return drained, intending
}

// otherServers lists the other nodes that announce each VIP and Service which a drain would take from this one.
func (g drainGuard) otherServers(ctx context.Context, c clusterstatus.Cluster) (map[string][]string, error) {
	node, err := c.Node(g.node)
	if err != nil {
		return nil, err
	}
	servers := map[string][]string{}
	for _, v := range node.Report.VIPs {
		if node.Reason == "" && lostByDrain(v) {
			servers[v.Address] = nil
		}
	}
	for _, o := range c.Advertisements {
		for _, e := range o.Entries {
			if _, served := servers[e.Address]; served && e.Node != g.node && e.Up() {
				servers[e.Address] = append(servers[e.Address], e.Node)
			}
		}
	}
	_, serves4 := servers[v1alpha1.IPv4Services]
	_, serves6 := servers[v1alpha1.IPv6Services]
	if !serves4 && !serves6 {
		return servers, nil
	}
	delete(servers, v1alpha1.IPv4Services)
	delete(servers, v1alpha1.IPv6Services)
	return servers, g.addServices(ctx, c.ServiceReports(), servers)
}

func (g drainGuard) addServices(ctx context.Context, reports *clusterstatus.ServiceReports, servers map[string][]string) error {
	var services corev1.ServiceList
	var all discoveryv1.EndpointSliceList
	if err := errors.Join(g.client.List(ctx, &services, client.MatchingFieldsSelector{Selector: service.LoadBalancers}), g.client.List(ctx, &all)); err != nil {
		return fmt.Errorf("cannot tell whether %s is the last node of a Service; --force drains it all the same: %w", g.node, err)
	}
	endpoints := map[types.NamespacedName][]discoveryv1.EndpointSlice{}
	for _, slice := range all.Items {
		name := types.NamespacedName{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]}
		endpoints[name] = append(endpoints[name], slice)
	}
	for i := range services.Items {
		s := service.Read(&services.Items[i])
		announcing := map[string][]string{} // by address
		for _, entries := range reports.Routes(s, endpoints[s.NamespacedName]) {
			for _, e := range entries {
				if e.Up() {
					announcing[e.Address] = append(announcing[e.Address], e.Node)
				}
			}
		}
		for address, nodes := range announcing {
			if slices.Contains(nodes, g.node) {
				servers[fmt.Sprintf("%s of Service %v", address, s)] = slices.DeleteFunc(nodes, func(node string) bool { return node == g.node })
			}
		}
	}
	return nil
}
