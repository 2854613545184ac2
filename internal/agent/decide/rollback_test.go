package decide

import (
	"encoding/json"
	"testing"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/spec"
)

// bench plays a node with one peer against a switch that accepts one AS.
type bench struct {
	rollback
	t         *testing.T
	now       time.Time
	config    spec.Config
	switchASN uint32
	upSince   time.Time
}

func (b *bench) edit(asn int64) {
	obj := v1alpha1.BGPPeer{Spec: v1alpha1.BGPPeerSpec{Address: "10.1.0.1", LocalASN: asn}}
	obj.Name, obj.Generation = "leaf", asn
	peer, _ := spec.ParsePeer(&obj)
	b.config = spec.Config{Peers: []spec.Peer{peer}, Secrets: spec.Secrets{}}
	b.setLatest(b.now, []v1alpha1.BGPPeer{obj}, nil)
}

func (b *bench) after(d time.Duration, wantASN uint32, wantProblems int) {
	b.t.Helper()
	for end := b.now.Add(d); b.now.Before(end); b.now = b.now.Add(100 * time.Millisecond) {
		s := v1alpha1.SessionStatus{Peer: "leaf", State: v1alpha1.SessionDown}
		if b.inForce(b.config).Peers[0].LocalASN != b.switchASN {
			b.upSince = b.now
		} else {
			s.State, s.Since.Time = v1alpha1.SessionEstablished, b.upSince
		}
		b.observe(b.now, []v1alpha1.SessionStatus{s})
	}
	if got := b.inForce(b.config).Peers[0].LocalASN; got != wantASN || len(b.problems()) != wantProblems {
		b.t.Fatalf("AS %d is in force, with problems %v; want AS %d and %d", got, b.problems(), wantASN, wantProblems)
	}
}

func TestRollback(t *testing.T) {
	b := &bench{t: t, now: time.Unix(1e9, 0), switchASN: 1}
	b.edit(9)
	b.after(time.Minute, 9, 0) // nothing has worked, so there is nothing to go back to
	b.edit(1)
	b.after(time.Minute, 1, 0)

	b.edit(2)
	b.after(firstTrial-time.Second, 2, 0)
	b.after(2*time.Second, 1, 1)
	b.after(time.Hour, 1, 1)
	if p := b.problems()[0]; p.Name != "leaf" || p.Generation != 2 {
		t.Errorf("got %+v", p)
	}

	// A successor starts with the version that works.
	saved, err := json.Marshal(&b.rollback)
	b.rollback = rollback{}
	if err != nil || json.Unmarshal(saved, &b.rollback) != nil {
		t.Fatal(err)
	}
	b.edit(2)
	b.after(time.Second, 1, 1)

	// The switch's side of a planned change.
	b.switchASN = 2
	b.after(laterTrial+time.Second, 2, 0)
	b.after(time.Minute, 2, 0)

	// Correcting a typo clears the report at once.
	b.edit(3)
	b.after(time.Minute, 2, 1)
	b.edit(2)
	b.after(0, 2, 0)

	b.edit(3)
	b.after(time.Minute, 2, 1)
	b.setLatest(b.now, nil, nil)
	if got := b.inForce(spec.Config{}); len(got.Peers) != 0 || len(b.problems()) != 0 {
		t.Errorf("a deleted peer came back: %+v", got)
	}
}

func TestHarmlessEditWhileTheSwitchIsDownIsNotUndone(t *testing.T) {
	b := &bench{t: t, now: time.Unix(1e9, 0), switchASN: 1}
	b.edit(1)
	b.after(time.Minute, 1, 0)
	b.switchASN = 0
	edited := b.latest["leaf"].Object
	edited.Spec.BFD, edited.Spec.KeepaliveTime = &v1alpha1.BFD{Interval: "1s"}, "1s"
	b.setLatest(b.now, []v1alpha1.BGPPeer{edited}, nil)
	for range 10 {
		b.after(3*time.Second, 1, 0)
	}
}
