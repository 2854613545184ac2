package passing

import (
	"net"

	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
)

// IPv6 has no rp_filter to loosen on the tunnel. firewalld filters with a rule instead, which drops
// a packet unless the route back to its sender leaves by the link that it came in on. That lookup
// goes by the packet's mark. So a passed packet has a mark for just as long as it meets that
// rule, and the mark leads to a table whose only route is through the tunnel.
const (
	// firewalldPriority is that of firewalld's chain filter_PREROUTING.
	firewalldPriority = 10
	// returnMark is matched in all its bits, so it takes none from a CNI.
	returnMark = 0x616e7976
	// returnTable follows the guard's. Its rule comes before those of the host and its CNI.
	returnTable, returnPriority = 17901, 1
)

// passReversePathFilter writes the rules that set and clear the mark.
func (t *table) passReversePathFilter(l *layout) {
	if t.is4 {
		return
	}
	t.rule("before_firewall", cameBy(l.tunnel), meta(expr.MetaKeyMARK), equals(native(0)), setMark(returnMark))
	t.rule("after_firewall", meta(expr.MetaKeyMARK), equals(native(returnMark)), setMark(0))
}

func setMark(mark uint32) step {
	return step{&expr.Immediate{Register: first, Data: native(mark)}, &expr.Meta{Key: expr.MetaKeyMARK, Register: first, SourceRegister: true}}
}

func returnRule() *netlink.Rule {
	rule := netlink.NewRule()
	rule.Family, rule.Priority, rule.Mark, rule.Table = netlink.FAMILY_V6, returnPriority, returnMark, returnTable
	return rule
}

// addReturnRoute puts back what is missing, since systemd-networkd removes other programs' rules.
// Each step fails if it is done already, or where IPv6 is turned off and no IPv6 VIP works either.
func addReturnRoute(tunnel int) {
	everywhere := &net.IPNet{IP: net.IPv6unspecified, Mask: net.CIDRMask(0, 128)}
	_ = netlink.RouteAdd(&netlink.Route{Dst: everywhere, LinkIndex: tunnel, Table: returnTable})
	_ = netlink.RuleAdd(returnRule())
}

// removeReturnRule leaves the route, which goes with the tunnel.
func removeReturnRule() {
	_ = netlink.RuleDel(returnRule()) // There may be none.
}
