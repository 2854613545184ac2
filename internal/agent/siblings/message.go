package siblings

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/decide/owner"
)

// Limits on what a message holds.
const (
	maxNameLength = 253
	maxAddresses  = 8
)

// message is all that one node tells another. Agents of different versions meet here, so the
// fields and their meaning are fixed. New ones may be added.
type message struct {
	From decide.NodeID `json:"from"`
	// Stamp is new in each message. Echo is the latest Stamp that the sender has had from the
	// receiver, and proves that the message is no recording.
	Stamp stamp `json:"stamp"`
	Echo  stamp `json:"echo,omitzero"`

	Name      string       `json:"name"`
	Addresses []netip.Addr `json:"addresses"`
	// Roles has five bytes for each group: see packRoles. A node that leaves has none.
	Roles []byte `json:"roles,omitempty"`
	// Bids has nine bytes for each address that needs an owner: see packBids.
	Bids []byte      `json:"bids,omitempty"`
	Edit decide.Edit `json:"edit,omitzero"`
	// Others are addresses of the sender's other siblings.
	Others []netip.Addr `json:"others,omitempty"`
	// Test asks for one answer on each of the two ports, and for nothing else.
	Test bool `json:"test,omitempty"`
}

// stamp is a moment in the life of one agent process.
type stamp struct {
	// Process is random.
	Process uint64 `json:"process"`
	// Clock is the time since the process began, and rises with each message.
	Clock time.Duration `json:"clock"`
}

const (
	roleSize     = 5
	announcesBit = 0x80
	takesBit     = 0x40
	rankMask     = 0x3f
)

// packRoles writes each group as four bytes, followed by one byte for the role.
func packRoles(roles map[decide.Group]decide.Role) (packed []byte) {
	for _, group := range slices.Sorted(maps.Keys(roles)) {
		role := roles[group]
		flags := role.Rank & rankMask
		if role.Announces {
			flags |= announcesBit
		}
		if role.Takes {
			flags |= takesBit
		}
		packed = append(binary.BigEndian.AppendUint32(packed, uint32(group)), flags)
	}
	return packed
}

// sharedRoles returns the packed roles for the groups that own has too.
func sharedRoles(packed []byte, own map[decide.Group]decide.Role) map[decide.Group]decide.Role {
	roles := map[decide.Group]decide.Role{}
	for entry := range slices.Chunk(packed, roleSize) {
		group, flags := decide.Group(binary.BigEndian.Uint32(entry)), entry[4]
		if _, shared := own[group]; shared {
			roles[group] = decide.Role{Announces: flags&announcesBit != 0, Takes: flags&takesBit != 0, Rank: flags & rankMask}
		}
	}
	return roles
}

const bidSize = 9

// packBids writes each bid as four bytes of group, four of term, and one that has the
// fitness and the stage in two bits each, followed by the rank.
func packBids(bids map[decide.Group]owner.Bid) (packed []byte) {
	for _, group := range slices.Sorted(maps.Keys(bids)) {
		bid := bids[group]
		packed = binary.BigEndian.AppendUint32(packed, uint32(group))
		packed = binary.BigEndian.AppendUint32(packed, bid.Term)
		packed = append(packed, byte(bid.Fitness)<<6|byte(bid.Stage)<<4|bid.Rank)
	}
	return packed
}

func unpackBids(packed []byte) map[decide.Group]owner.Bid {
	bids := map[decide.Group]owner.Bid{}
	for entry := range slices.Chunk(packed, bidSize) {
		group, term, flags := binary.BigEndian.Uint32(entry), binary.BigEndian.Uint32(entry[4:]), entry[8]
		bids[decide.Group(group)] = owner.Bid{Fitness: owner.Fitness(flags >> 6), Stage: owner.Stage(flags >> 4 & 3), Rank: flags & 0xf, Term: term}
	}
	return bids
}

var errMalformed = errors.New("the message is malformed")

func parseMessage(data []byte) (message, error) {
	var m message
	if err := json.Unmarshal(data, &m); err != nil {
		return message{}, err
	}
	unroutable := func(addr netip.Addr) bool { return !addr.IsGlobalUnicast() || addr.Zone() != "" || addr.Is4In6() }
	isUnicast := m.From[0]&1 == 0 && m.From != decide.NodeID{}
	switch {
	case !isUnicast, m.Stamp.Process == 0, len(m.Name) > maxNameLength, len(m.Roles)%roleSize != 0, len(m.Bids)%bidSize != 0,
		len(m.Addresses) == 0, len(m.Addresses) > maxAddresses, len(m.Others) > maxSiblings,
		slices.ContainsFunc(m.Addresses, unroutable), slices.ContainsFunc(m.Others, unroutable):
		return message{}, errMalformed
	}
	return m, nil
}

// key encrypts and authenticates messages. A datagram is the key's tag, followed by the
// message in AES-256-GCM with a random nonce.
type key struct {
	// tag names the key without giving it away, so that the kernel can drop other datagrams.
	tag  [4]byte
	aead cipher.AEAD
}

func deriveKey(secret string) *key {
	derive := func(use string) [sha256.Size]byte {
		return sha256.Sum256([]byte("anyvip siblings 1 " + use + " " + secret))
	}
	material, tag := derive("key"), derive("tag")
	// Neither call fails with a key of this size.
	block, _ := aes.NewCipher(material[:])
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return &key{tag: [4]byte(tag[:]), aead: aead}
}

func (k *key) seal(m message) []byte {
	data, _ := json.Marshal(m) // It is plain data.
	return k.aead.Seal(slices.Clone(k.tag[:]), nil, data, nil)
}

// open returns the message in a datagram, and the key that it was sealed with. That is nil
// if the datagram is not authentic.
func open(datagram []byte, keys []*key) (message, *key) {
	for _, k := range keys {
		sealed, tagged := bytes.CutPrefix(datagram, k.tag[:])
		if !tagged {
			continue
		}
		data, err := k.aead.Open(nil, nil, sealed, nil)
		if err != nil {
			continue
		}
		if m, err := parseMessage(data); err == nil {
			return m, k
		}
	}
	return message{}, nil
}
