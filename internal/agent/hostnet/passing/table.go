package passing

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/internal/agent/decide"
)

const tableName = "anyvip"

// The sets and maps.
const (
	vips      = "vips"      // The addresses whose packets may be passed.
	static    = "static"    // Those that are static VIPs.
	serving   = "serving"   // Those whose new connections this node takes.
	willing   = "willing"   // Those whose new connections it takes from a sibling.
	redirects = "redirects" // Where the node's own clients of a VIP go.
	inbound   = "inbound"   // The uplinks, and the tunnel.
	owners    = "owners"    // The sibling that has each connection which was passed lately.
	// lease has the protocols that are passed. They expire unless an agent renews them, so that
	// rules which nobody keeps up to date stop sending packets to siblings.
	lease = "lease"
)

// The counters, by the names that the metrics give them.
const (
	offered      = "new"
	delivered    = "existing"
	asked        = "asked"
	unclaimed    = "unclaimed"
	overTheLimit = "over_limit"
)

const (
	leaseTime = 2 * time.Minute
	// An owner is forgotten after a while, and then asked for again. Most new connections are short,
	// and must not fill the map. Packets do not prolong an entry, so that a wrong one cannot last.
	offerTime = 30 * time.Second
	claimTime = 10 * time.Minute
	maxOwners = 1 << 18
	// elementsPerMessage keeps a netlink attribute within its 64 KiB.
	elementsPerMessage = 500
)

// table adds the changes to one IP family's nftables table to a batch.
type table struct {
	family
	*nftables.Table
	conn *nftables.Conn
	// chains are those that the rules need.
	chains map[string]*nftables.Chain
	rules  []*nftables.Rule
	// constants are the unnamed sets of the rules, which may refer to any chain.
	constants []func() error
	err       error
}

func newTable(conn *nftables.Conn, f family) *table {
	return &table{family: f, Table: &nftables.Table{Name: tableName, Family: f.id}, conn: conn, chains: map[string]*nftables.Chain{}}
}

// remove deletes the table, if it exists.
func (t *table) remove() {
	t.conn.AddTable(t.Table)
	t.conn.DelTable(t.Table)
}

func (t *table) set(name string) *nftables.Set {
	set := &nftables.Set{Table: t.Table, Name: name, KeyType: t.addressType}
	switch name {
	case redirects:
		set.IsMap, set.DataType = true, t.addressType
	case inbound:
		set.KeyType, set.KeyByteOrder = nftables.TypeIFIndex, binaryutil.NativeEndian
	case lease:
		set.KeyType, set.HasTimeout, set.Timeout = nftables.TypeInetProto, true, leaseTime
	case knocked, admitted:
		set.KeyType = nftables.MustConcatSetType(t.addressType, nftables.TypeInetService)
		set.Dynamic, set.HasTimeout, set.Size = true, true, maxPorts
	case owners:
		set.KeyType = nftables.MustConcatSetType(t.addressType, t.addressType, nftables.TypeInetService, nftables.TypeInetService)
		set.IsMap, set.DataType = true, t.addressType
		set.Dynamic, set.HasTimeout, set.Size = true, true, maxOwners
	}
	return set
}

// create replaces the table with one that has empty sets and no rules.
func (t *table) create() {
	t.remove()
	t.conn.AddTable(t.Table)
	for _, name := range []string{vips, static, serving, willing, redirects, inbound, owners, lease, knocked, admitted} {
		t.err = errors.Join(t.err, t.conn.AddSet(t.set(name), nil))
	}
	for _, name := range []string{offered, delivered, asked, unclaimed, overTheLimit} {
		t.conn.AddObj(&nftables.CounterObj{Table: t.Table, Name: name})
	}
}

// fill replaces the content of a small set.
func (t *table) fill(name string, keys ...[]byte) {
	var elements []nftables.SetElement
	for _, key := range keys {
		elements = append(elements, nftables.SetElement{Key: key})
	}
	t.conn.FlushSet(t.set(name))
	if len(elements) > 0 {
		t.err = errors.Join(t.err, t.conn.SetAddElements(t.set(name), elements))
	}
}

func (t *table) renewLease() { t.fill(lease, []byte{unix.IPPROTO_TCP}, []byte{t.icmp}) }

// change makes a set of addresses go from one content to another.
func (t *table) change(name string, from, to map[netip.Addr]netip.Addr) {
	apply := func(op func(*nftables.Set, []nftables.SetElement) error, these, butNot map[netip.Addr]netip.Addr) {
		var elements []nftables.SetElement
		for addr, value := range these {
			if other, ok := butNot[addr]; addr.Is4() == t.is4 && (!ok || other != value) {
				elements = append(elements, nftables.SetElement{Key: addr.AsSlice(), Val: value.AsSlice()})
			}
		}
		for some := range slices.Chunk(elements, elementsPerMessage) {
			t.err = errors.Join(t.err, op(t.set(name), some))
		}
	}
	apply(t.conn.SetDeleteElements, from, to)
	apply(t.conn.SetAddElements, to, from)
}

// replaceRules replaces all rules, and leaves the sets as they are.
func (t *table) replaceRules(l *layout) {
	t.writeRules(l)
	t.conn.FlushTable(t.Table)
	for _, chain := range t.chains {
		t.conn.AddChain(chain)
	}
	for _, add := range t.constants {
		t.err = errors.Join(t.err, add())
	}
	for _, rule := range t.rules {
		t.conn.AddRule(rule)
	}
}

// rule appends a rule to a chain.
func (t *table) rule(chain string, all ...step) {
	if t.chains[chain] == nil {
		t.chains[chain] = &nftables.Chain{Table: t.Table, Name: chain}
		if h, ok := hooks[chain]; ok {
			t.chains[chain].Type, t.chains[chain].Hooknum, t.chains[chain].Priority = h.kind, h.at, &h.priority
		}
	}
	// A rule that looks something up in an empty list could never match.
	if !slices.ContainsFunc(all, func(s step) bool { return s == nil }) {
		t.rules = append(t.rules, &nftables.Rule{Table: t.Table, Chain: t.chains[chain], Exprs: steps(all...)})
	}
}

// lookUpIn looks the loaded value up in an unnamed set or map. It is nil if that would be empty.
func (t *table) lookUpIn(set nftables.Set, elements []nftables.SetElement) step {
	if len(elements) == 0 {
		return nil
	}
	set.Table, set.Anonymous, set.Constant = t.Table, true, true
	lookup := &expr.Lookup{SourceRegister: first, IsDestRegSet: set.IsMap}
	if set.IsMap && set.DataType != nftables.TypeVerdict {
		lookup.DestRegister = first
	}
	t.constants = append(t.constants, func() error {
		err := t.conn.AddSet(&set, elements)
		lookup.SetName, lookup.SetID = set.Name, set.ID
		return err
	})
	return step{lookup}
}

func (t *table) oneOf(addresses []netip.Addr) step {
	var elements []nftables.SetElement
	for _, addr := range addresses {
		elements = append(elements, nftables.SetElement{Key: addr.AsSlice()})
	}
	return t.lookUpIn(nftables.Set{KeyType: t.addressType}, elements)
}

// hopOf replaces a loaded ID with that sibling's next hop.
func (t *table) hopOf(ids []decide.NodeID) step {
	var elements []nftables.SetElement
	for _, id := range ids {
		elements = append(elements, nftables.SetElement{Key: id[:], Val: nextHop(id, t.is4).AsSlice()})
	}
	return t.lookUpIn(nftables.Set{KeyType: nftables.TypeEtherAddr, IsMap: true, DataType: t.addressType}, elements)
}

// branch goes to the chain of whichever key is loaded.
func (t *table) branch(keyType nftables.SetDatatype, keys [][]byte, chainOf func(i int) string) step {
	var elements []nftables.SetElement
	for i, key := range keys {
		elements = append(elements, nftables.SetElement{Key: key, VerdictData: &expr.Verdict{Kind: expr.VerdictGoto, Chain: chainOf(i)}})
	}
	return t.lookUpIn(nftables.Set{KeyType: keyType, IsMap: true, DataType: nftables.TypeVerdict}, elements)
}

// dispatch goes to the chain of whichever ID is loaded.
func (t *table) dispatch(ids []decide.NodeID, chainOf func(i int) string) step {
	var keys [][]byte
	for _, id := range ids {
		keys = append(keys, id[:])
	}
	return t.branch(nftables.TypeEtherAddr, keys, chainOf)
}

// shareOf loads a number below n, by a hash of the connection. A SYN that is sent again gets the same one.
func (t *table) shareOf(n int) step {
	hash := &expr.Hash{
		SourceRegister: first, DestRegister: first, Length: 2*t.addressType.Bytes + 8,
		Modulus: uint32(n), Seed: vni, Type: expr.HashTypeJenkins,
	}
	return steps(isTCP, t.connection(), step{hash})
}
