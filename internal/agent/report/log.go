package report

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
)

// record logs and counts how status differs from the last, and fills in its times.
func (r *Reporter) record(last, status *v1alpha1.NodeStatus, now metav1.Time) {
	r.recordSessions(last.Sessions, status.Sessions, now)
	r.recordVIPs(last.VIPs, status.VIPs, now)
	recordSiblings(last.Siblings, status.Siblings)
	r.forget(last, status)
	for _, p := range status.Problems {
		if !slices.ContainsFunc(last.Problems, func(old v1alpha1.Problem) bool {
			return old == p || old.Reason == p.Reason && p.Reason == reason.APIUnreachable
		}) {
			log(slog.LevelWarn, "problem", p.Reason, p.Message, "kind", p.Kind, "name", p.Name)
		}
	}
	for _, old := range last.Problems {
		if !slices.ContainsFunc(status.Problems, func(p v1alpha1.Problem) bool { return p.Reason == old.Reason && p.Name == old.Name }) {
			log(slog.LevelInfo, "problem cleared", old.Reason, "", "kind", old.Kind, "name", old.Name)
		}
	}
}

func (r *Reporter) recordSessions(last, sessions []v1alpha1.SessionStatus, now metav1.Time) {
	for i := range sessions {
		s := &sessions[i]
		var old v1alpha1.SessionStatus
		for _, o := range last {
			if o.Peer == s.Peer && o.Address == s.Address && o.Interface == s.Interface {
				old = o
			}
		}
		if s.Since.IsZero() {
			s.Since = now
			if old.State == s.State {
				s.Since = old.Since
			}
		}
		if old.State == v1alpha1.SessionEstablished && !old.Since.Equal(&s.Since) {
			r.sessionDrops.WithLabelValues(s.Peer).Inc()
		}
		if old.State != s.State || old.Reason != s.Reason || old.BFD != s.BFD {
			log(levelOf(s.Reason), "session", s.Reason, s.Message, "peer", s.Peer, "address", s.Address, "state", string(s.State), "bfd", string(s.BFD))
		}
	}
}

func (r *Reporter) recordVIPs(last, vips []v1alpha1.VIPStatus, now metav1.Time) {
	type key struct{ advertisement, address string }
	before := make(map[key]v1alpha1.VIPStatus, len(last))
	for _, v := range last {
		before[key{v.Advertisement, v.Address}] = v
	}
	for i := range vips {
		v := &vips[i]
		old := before[key{v.Advertisement, v.Address}]
		v.Since = old.Since
		if old.State != v.State {
			v.Since = now
			r.transitions.WithLabelValues(v.Advertisement, string(v.State)).Inc()
		}
		if old.State != v.State || old.Reason != v.Reason || old.Owner != v.Owner {
			log(levelOf(v.Reason), "vip", v.Reason, v.Message, "advertisement", v.Advertisement, "address", v.Address, "state", string(v.State), "owner", v.Owner)
		}
	}
}

func recordSiblings(last, siblings v1alpha1.SiblingsStatus) {
	if siblings.Reason != last.Reason {
		log(levelOf(siblings.Reason), "siblings", siblings.Reason, siblings.Message)
	}
	for _, s := range siblings.Nodes {
		if !slices.ContainsFunc(last.Nodes, func(old v1alpha1.SiblingStatus) bool { return old.Name == s.Name && old.Reason == s.Reason }) {
			log(levelOf(s.Reason), "sibling", s.Reason, s.Message, "name", s.Name, "address", s.Address)
		}
	}
}

func (r *Reporter) recordRepairs(addresses []netip.Addr) {
	for _, addr := range addresses {
		slog.Warn("restored an address that something else removed", "address", addr)
		r.repairs.Inc()
	}
}

func levelOf(name v1alpha1.Reason) slog.Level {
	if reason.IsFault(name) {
		return slog.LevelWarn
	}
	return slog.LevelInfo
}

// log writes the keys and values that are not empty.
func log(level slog.Level, what string, name v1alpha1.Reason, message string, pairs ...string) {
	var attrs []slog.Attr
	for pair := range slices.Chunk(append(pairs, "reason", string(name), "message", message), 2) {
		if pair[1] != "" {
			attrs = append(attrs, slog.String(pair[0], pair[1]))
		}
	}
	slog.LogAttrs(context.Background(), level, what, attrs...)
}
