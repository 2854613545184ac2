package announce

import (
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
)

func TestTableKeepsOldVersionsAndFindsDifferences(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var table Table
	model := map[netip.Prefix][]Intent{}
	for step := range 200 {
		changes := map[netip.Prefix][]Intent{}
		for range random.IntN(50) {
			prefix := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 0, byte(random.IntN(4)), byte(random.IntN(256))}), 32)
			changes[prefix] = []Intent{{Rank: random.IntN(2)}}[:random.IntN(2)]
		}
		var want []netip.Prefix
		next := table.With(changes)
		for prefix, intents := range changes {
			if !slices.Equal(table.Get(prefix), model[prefix]) || !slices.Equal(next.Get(prefix), intents) {
				t.Fatalf("step %d: %v has %v and then %v", step, prefix, table.Get(prefix), next.Get(prefix))
			}
			if !slices.Equal(model[prefix], intents) {
				want = append(want, prefix)
			}
		}
		slices.SortFunc(want, netip.Prefix.Compare)
		if got := slices.SortedFunc(next.Differences(&table), netip.Prefix.Compare); !slices.Equal(got, want) {
			t.Fatalf("step %d: got %v, want %v", step, got, want)
		}
		table = next
		maps.Copy(model, changes)
	}
}
