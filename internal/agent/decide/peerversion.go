package decide

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"maps"
	"reflect"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/spec"
)

// storedPeer is a BGPPeer with the password that it had.
type storedPeer struct {
	Object   v1alpha1.BGPPeer `json:"object"`
	Password []byte           `json:"password,omitempty"`
}

func toStoredPeer(obj v1alpha1.BGPPeer, secrets spec.Secrets) storedPeer {
	p := storedPeer{Object: v1alpha1.BGPPeer{Spec: obj.Spec}}
	p.Object.Name, p.Object.Labels, p.Object.Generation = obj.Name, obj.Labels, obj.Generation
	if ref := obj.Spec.PasswordSecretRef; ref != nil {
		p.Password = secrets[ref.Name][ref.Key]
	}
	return p
}

func (p storedPeer) equal(other storedPeer) bool {
	return bytes.Equal(p.Password, other.Password) && reflect.DeepEqual(p.Object, other.Object)
}

func (p storedPeer) hash() [sha256.Size]byte {
	data, _ := json.Marshal([]any{p.Object.Name, p.Object.Spec, p.Password}) // All are plain data.
	return sha256.Sum256(data)
}

// essentials leaves out the settings that have no part in opening a session.
func (p storedPeer) essentials() storedPeer {
	s := &p.Object.Spec
	s.NodeSelector, s.KeepaliveTime, s.MED, s.MaxPrefixes, s.AcceptDefaultRoute = nil, "", nil, nil, false
	if s.BFD == nil || s.BFD.Enabled == nil || *s.BFD.Enabled {
		s.BFD = nil // Only turning BFD off matters, to a peer in strict mode.
	}
	return p
}

// peerVersion is one version of a BGPPeer. It never changes.
type peerVersion struct {
	storedPeer
	parsed spec.Peer
	// fingerprint stands for the whole version in the state folder.
	fingerprint string
	// id is the same for all versions that open the same sessions.
	id uint32
}

func newPeerVersion(stored storedPeer, parsed spec.Peer) *peerVersion {
	whole, essentials := stored.hash(), stored.essentials().hash()
	return &peerVersion{stored, parsed, hex.EncodeToString(whole[:8]), binary.BigEndian.Uint32(essentials[:])}
}

// withPassword returns the version's peer, and a copy of secrets that has its password.
// The password gets a Secret of its own, since peers may share one and be at different versions of it.
func (v *peerVersion) withPassword(secrets spec.Secrets) (spec.Peer, spec.Secrets) {
	peer := v.parsed
	if peer.PasswordRef == nil {
		return peer, secrets
	}
	peer.PasswordRef = &v1alpha1.SecretKeyRef{Name: "the last working password of " + peer.Name, Key: peer.PasswordRef.Key}
	extended := spec.Secrets{}
	maps.Copy(extended, secrets)
	extended.Set(*peer.PasswordRef, v.Password)
	return peer, extended
}
