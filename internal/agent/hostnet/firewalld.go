package hostnet

import (
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
)

// filtersIPv6Strictly reports whether firewalld has its rule for IPv6_rpfilter=yes, its default. The
// rule looks up a packet's source together with the link that it came in on, as strict rp_filter does.
func filtersIPv6Strictly() bool {
	table := &nftables.Table{Name: "firewalld", Family: nftables.TableFamilyINet}
	rules, _ := new(nftables.Conn).GetRules(table, &nftables.Chain{Table: table, Name: "filter_PREROUTING"}) // There may be no such chain.
	return slices.ContainsFunc(rules, func(rule *nftables.Rule) bool {
		return slices.ContainsFunc(rule.Exprs, func(e expr.Any) bool {
			lookup, ok := e.(*expr.Fib)
			return ok && lookup.FlagSADDR && lookup.FlagIIF
		})
	})
}
