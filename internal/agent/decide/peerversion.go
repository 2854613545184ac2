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

// sessionsID hashes the settings that have a part in opening a session. It goes by their parsed form,
// since the API server writes out the defaults that a file leaves unsaid.
func sessionsID(p spec.Peer, password []byte) uint32 {
	data, _ := json.Marshal([]any{ // All are plain data.
		p.Name, p.Address, p.Interface, p.DefaultGateway, p.SourceSubnet, p.LocalASNFrom, p.RouterIDFrom,
		p.AtOpen(), hex.EncodeToString(bytes.TrimRight(password, "\r\n")),
		p.BFD.Enabled(), // This matters to a peer in strict mode.
	})
	sum := sha256.Sum256(data)
	return binary.BigEndian.Uint32(sum[:])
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
	whole := stored.hash()
	return &peerVersion{stored, parsed, hex.EncodeToString(whole[:8]), sessionsID(parsed, stored.Password)}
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
