package agent

import (
	"context"
	"log/slog"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
)

// expected holds the reasons that need no warning.
var expected = map[v1alpha1.Reason]bool{
	"": true, reason.Connecting: true, reason.CheckPending: true, reason.NotSelected: true,
	reason.ShuttingDown: true, reason.Removed: true, reason.BootstrapDone: true,
}

// record logs and counts how status differs from the last, and fills in its
// times. It reports whether anything differs.
func (e *engine) record(last, status *v1alpha1.NodeStatus, now metav1.Time) bool {
	if last == nil {
		last = &v1alpha1.NodeStatus{}
	}
	e.recordSessions(last.Sessions, status.Sessions, now)
	e.recordVIPs(last.VIPs, status.VIPs, now)
	e.metrics.forget(last, status)
	for _, p := range status.Problems {
		if !slices.ContainsFunc(last.Problems, func(old v1alpha1.Problem) bool {
			return old == p || old.Reason == p.Reason && p.Reason == reason.APIUnreachable
		}) {
			log(false, "problem", p.Reason, p.Message, "kind", p.Kind, "name", p.Name)
		}
	}
	for _, old := range last.Problems {
		if !slices.ContainsFunc(status.Problems, func(p v1alpha1.Problem) bool { return p.Reason == old.Reason && p.Name == old.Name }) {
			log(true, "problem cleared", old.Reason, "", "kind", old.Kind, "name", old.Name)
		}
	}
	return !reflect.DeepEqual(last, status)
}

func (e *engine) recordSessions(last, sessions []v1alpha1.SessionStatus, now metav1.Time) {
	for i := range sessions {
		s := &sessions[i]
		var old v1alpha1.SessionStatus
		for _, o := range last {
			if o.Peer == s.Peer && o.Address == s.Address && o.Interface == s.Interface {
				old = o
			}
		}
		if s.Since.IsZero() {
			if s.Since = now; old.State == s.State {
				s.Since = old.Since
			}
		}
		if old.State == v1alpha1.SessionEstablished && !old.Since.Equal(&s.Since) {
			e.metrics.sessionDrops.WithLabelValues(s.Peer).Inc()
		}
		if old.State != s.State || old.Reason != s.Reason || old.BFD != s.BFD {
			log(expected[s.Reason], "session", s.Reason, s.Message, "peer", s.Peer, "address", s.Address, "state", string(s.State), "bfd", string(s.BFD))
		}
	}
}

func (e *engine) recordVIPs(last, vips []v1alpha1.VIPStatus, now metav1.Time) {
	type key struct{ advertisement, address string }
	before := make(map[key]v1alpha1.VIPStatus, len(last))
	for _, v := range last {
		before[key{v.Advertisement, v.Address}] = v
	}
	for i := range vips {
		v := &vips[i]
		old := before[key{v.Advertisement, v.Address}]
		if v.Since = old.Since; old.State != v.State {
			v.Since = now
			e.metrics.transitions.WithLabelValues(v.Advertisement, string(v.State)).Inc()
		}
		if old.State != v.State || old.Reason != v.Reason {
			log(expected[v.Reason], "vip", v.Reason, v.Message, "advertisement", v.Advertisement, "address", v.Address, "state", string(v.State))
		}
	}
}

// log writes the keys and values that are not empty.
func log(fine bool, what string, reason v1alpha1.Reason, message string, pairs ...string) {
	var attrs []slog.Attr
	for pair := range slices.Chunk(append(pairs, "reason", string(reason), "message", message), 2) {
		if pair[1] != "" {
			attrs = append(attrs, slog.String(pair[0], pair[1]))
		}
	}
	level := slog.LevelWarn
	if fine {
		level = slog.LevelInfo
	}
	slog.LogAttrs(context.Background(), level, what, attrs...)
}
