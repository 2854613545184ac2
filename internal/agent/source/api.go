package source

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/nodeapi/statedir"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// maxRefusals keeps the node's report small, however many objects are refused.
const maxRefusals = 100

func (s *Source) admitSnapshot() {
	s.loadErr, s.refusals = nil, nil
	var tally spec.Tally
	s.api.peers = admitKind(s, v1alpha1.KindBGPPeer, s.snapshot.Peers, s.api.peers, spec.ParsePeer,
		func(spec.Peer) field.ErrorList { return tally.Peer() })
	s.api.advertisements = admitKind(s, v1alpha1.KindVIPAdvertisement, s.snapshot.Advertisements, s.api.advertisements, spec.ParseAdvertisement,
		func(adv spec.Advertisement) field.ErrorList {
			return append(s.checkTokens(adv), tally.Advertisement(adv)...)
		})
	if s.snapshot.Node != nil {
		s.nodeSeen = true
	}
	// A stored Node of another name has not been deleted: it is not this host's.
	if !s.nodeSeen && !s.snapshot.Uninstalled && s.node != nil && s.node.Name != "" && s.node.Name != s.Node.Name {
		s.node = nil
	}
	s.node = observeNode(s.snapshot.Node, s.node)
	// Nothing would be left to lift a drain. The labels stay, since the files select on them.
	if s.snapshot.Uninstalled && s.node != nil {
		s.node.Drains = nil
	}
}

// admitKind parses and checks the API's objects of one kind, and records the refusals.
func admitKind[O, P any](s *Source, kind string, latest []*O, lastGood []version[O, P],
	parse func(*O) (P, field.ErrorList), check func(P) field.ErrorList,
) []version[O, P] {
	known := indexByName(lastGood)
	var valid []version[O, P]
	refused := map[string]bool{}
	for _, obj := range latest {
		meta := any(obj).(metav1.Object)
		v := version[O, P]{name: meta.GetName(), object: obj}
		var errs field.ErrorList
		if i, ok := known[v.name]; ok && lastGood[i].object == obj {
			v = lastGood[i]
		} else {
			v.parsed, errs = parse(obj)
		}
		v.stored = false
		errs = append(errs, check(v.parsed)...)
		if len(errs) == 0 {
			valid = append(valid, v)
			continue
		}
		refused[v.name] = true
		if len(s.refusals) < maxRefusals {
			s.refusals = append(s.refusals, v1alpha1.Problem{
				Reason: reason.InvalidObject, Message: fmt.Sprintf("%.2000v", errs.ToAggregate()),
				Kind: kind, Name: v.name, Generation: meta.GetGeneration(),
			})
		}
	}
	return admit(valid, lastGood, func(name string) bool { return refused[name] })
}

// checkTokens is a rule for the API's objects: writing one must not make the agent send out a file.
func (s *Source) checkTokens(adv spec.Advertisement) (errs field.ErrorList) {
	for i, check := range adv.Checks {
		allowed := check.Token.File == "" || slices.ContainsFunc(s.files.advertisements, func(v advertisementVersion) bool {
			return slices.ContainsFunc(v.parsed.Checks, func(local spec.Check) bool { return local.Token == check.Token })
		})
		if !allowed {
			errs = append(errs, field.Forbidden(field.NewPath("spec", "healthChecks").Index(i).Child("http", "token", "file"),
				"only a token file that the node's own config files name may be used: use secretRef"))
		}
	}
	return errs
}

// storedObjects is the last good of what the API said, as the state folder has it.
// An agent with no API honours it too.
type storedObjects struct {
	Peers          statedir.Lenient[v1alpha1.BGPPeer]          `json:"peers"`
	Advertisements statedir.Lenient[v1alpha1.VIPAdvertisement] `json:"advertisements"`
	Secrets        spec.Secrets                                `json:"secrets"`
	Node           *nodeState                                  `json:"node"`
}

func (s *Source) toStore() *storedObjects {
	return &storedObjects{written(s.api.peers), written(s.api.advertisements), s.api.config().Secrets, s.node}
}

func (o *storedObjects) parse() objects {
	return objects{parseStored(o.Peers, spec.ParsePeer), parseStored(o.Advertisements, spec.ParseAdvertisement), secretVersions(o.Secrets)}
}

// parseStored leaves out what a newer agent has stored, and this one cannot use.
func parseStored[O, P any](stored []O, parse func(*O) (P, field.ErrorList)) (versions []version[O, P]) {
	for _, obj := range stored {
		if parsed, errs := parse(&obj); errs == nil {
			versions = append(versions, version[O, P]{name: any(&obj).(metav1.Object).GetName(), object: &obj, parsed: parsed, stored: true})
		}
	}
	return versions
}
