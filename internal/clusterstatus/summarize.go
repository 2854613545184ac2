package clusterstatus

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
)

// Cluster is the state of every object and node, each in order of name.
type Cluster struct {
	Advertisements []Object `json:"advertisements"`
	Peers          []Object `json:"peers"`
	Nodes          []Node   `json:"nodes"`
}

// Node finds a node by name.
func (c Cluster) Node(name string) (Node, error) {
	i := slices.IndexFunc(c.Nodes, func(n Node) bool { return n.Name == name })
	if i < 0 {
		return Node{}, fmt.Errorf("there is no node %q", name)
	}
	return c.Nodes[i], nil
}

// Object is the state of a BGPPeer or VIPAdvertisement across the nodes.
type Object struct {
	Name string `json:"name"`
	// FromFile is true of an object that nodes have from their files alone.
	FromFile bool `json:"fromFile,omitempty"`
	// Addresses are an advertisement's VIPs, or a peer's address if it has one.
	Addresses []string  `json:"addresses,omitempty"`
	Summary   string    `json:"summary"`
	Ready     Condition `json:"ready"`
	Degraded  Condition `json:"degraded"`

	// Resource is the object in the API; nil if FromFile.
	Resource client.Object `json:"-"`
	// Entries are the routes or sessions that the object asks for, in order of node.
	Entries []Entry `json:"-"`
	// Refusals are the nodes on which the current version is not in force.
	Refusals []Entry `json:"-"`
}

// Entry is one route or session of one node.
type Entry struct {
	Node string `json:"node"`
	// Address is the VIP, or the neighbour's.
	Address string `json:"address,omitempty"`
	// State is a VIPState, a SessionState or StateUnknown.
	State   string          `json:"state"`
	Reason  v1alpha1.Reason `json:"reason,omitempty"`
	Message string          `json:"message,omitempty"`
	// Rank is how many steps below normal an announced route is.
	Rank int32 `json:"rank,omitempty"`
	// Peers names the BGPPeers that have the route.
	Peers []string `json:"peers,omitempty"`
	// Owner names the node that draws the traffic at layer 2 or in PowerVS.
	Owner string `json:"owner,omitempty"`
	// Subnets are those in which the node answers for Services at layer 2.
	Subnets []string `json:"-"`
	// PassesTo names siblings that get the new connections which still reach the node.
	PassesTo []string `json:"passesTo,omitempty"`
	// Outdated is true if the node runs another version of the object than the API's.
	Outdated bool `json:"outdated,omitempty"`
}

// StateUnknown is the state on a node whose report is missing or cannot be believed.
const StateUnknown = "Unknown"

// Up reports whether the route is announced and reaches clients, or the session is established.
func (e Entry) Up() bool {
	return e.State == string(v1alpha1.VIPAnnounced) && e.Reason == "" || e.State == string(v1alpha1.SessionEstablished)
}

// objects gathers the objects of one kind by name.
type objects map[string]*Object

// add records e, which node n reports for a generation of the named object.
func (m objects) add(name string, generation int64, n *Node, e Entry) {
	o := m[name]
	if o == nil {
		if generation != 0 || n.Reason != "" {
			return // Deleted from the API, or known only from a stale report.
		}
		o = &Object{Name: name, FromFile: true}
		m[name] = o
	}
	e.Node = n.Name
	e.Outdated = o.Resource != nil && generation != o.Resource.GetGeneration()
	if n.Reason != "" && e.Reason != reason.NotSelected {
		e = Entry{Node: n.Name, Address: e.Address, State: StateUnknown, Reason: n.Reason, Message: n.Message}
	}
	o.Entries = append(o.Entries, e)
}

// refuse records that node n has not applied the current version of the object that p names.
func (m objects) refuse(n *Node, p v1alpha1.Problem) {
	if o := m[p.Name]; o != nil && (o.FromFile || p.Generation == o.Resource.GetGeneration()) {
		o.Refusals = append(o.Refusals, Entry{Node: n.Name, Reason: p.Reason, Message: p.Message})
	}
}

func (m objects) sorted(judge func(*Object)) []Object {
	out := make([]Object, 0, len(m))
	for _, name := range slices.Sorted(maps.Keys(m)) {
		judge(m[name])
		out = append(out, *m[name])
	}
	return out
}

// Summarize derives the state of the cluster.
func (s *Snapshot) Summarize() Cluster {
	peers, ads := objects{}, objects{}
	for i, p := range s.Peers.Items {
		peers[p.Name] = &Object{Name: p.Name, Resource: &s.Peers.Items[i], Addresses: strings.Fields(p.Spec.Address)}
	}
	for i, a := range s.Advertisements.Items {
		ads[a.Name] = &Object{Name: a.Name, Resource: &s.Advertisements.Items[i], Addresses: a.Spec.Addresses}
	}
	byKind := map[string]objects{v1alpha1.KindBGPPeer: peers, v1alpha1.KindVIPAdvertisement: ads}
	nodes := s.nodes()
	for i := range nodes {
		n := &nodes[i]
		for _, x := range n.Report.Sessions {
			peers.add(x.Peer, x.Generation, n, Entry{Address: cmp.Or(x.Address, x.Interface), State: string(x.State), Reason: x.Reason, Message: x.Message})
		}
		for _, x := range n.Report.VIPs {
			ads.add(x.Advertisement, x.Generation, n, Entry{Address: x.Address, State: string(x.State), Reason: x.Reason, Message: x.Message, Rank: x.Rank, Peers: x.Peers, Owner: x.Owner, Subnets: x.Subnets, PassesTo: x.PassesTo})
		}
		for _, p := range n.Report.Problems {
			if n.Reason == "" {
				byKind[p.Kind].refuse(n, p)
			}
		}
	}
	for _, a := range s.Advertisements.Items {
		ads[a.Name].addSilentNodes(a.Spec.NodeSelector, nodes)
	}
	return Cluster{Advertisements: ads.sorted(judgeAdvertisement), Peers: peers.sorted(judgePeer), Nodes: nodes}
}

// addSilentNodes adds an entry for each selected node that has said nothing of o.
func (o *Object) addSilentNodes(nodeSelector *metav1.LabelSelector, nodes []Node) {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(nodeSelector, &metav1.LabelSelector{}))
	if err != nil {
		return // The agents report it.
	}
	heard := make(map[string]bool, len(nodes))
	for _, e := range o.Entries {
		heard[e.Node] = true
	}
	before := len(o.Entries)
	for i := range nodes {
		if n := &nodes[i]; !heard[n.Name] && selector.Matches(n.labels) {
			o.Entries = append(o.Entries, Entry{
				Node: n.Name, State: StateUnknown,
				Reason: cmp.Or(n.Reason, reason.Progressing), Message: cmp.Or(n.Message, notApplied),
			})
		}
	}
	if len(o.Entries) > before {
		slices.SortStableFunc(o.Entries, func(a, b Entry) int { return cmp.Compare(a.Node, b.Node) })
	}
}
