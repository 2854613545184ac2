package announce

import (
	"hash/maphash"
	"iter"
	"maps"
	"net/netip"
	"slices"
)

const shardCount = 256

var shardSeed = maphash.MakeSeed()

func shardOf(prefix netip.Prefix) uint64 { return maphash.Comparable(shardSeed, prefix) % shardCount }

type shard struct{ intents map[netip.Prefix][]Intent }

// Table holds the intents for each prefix, the best first. An announcer uses the first
// that it can carry. The zero Table is empty.
//
// A Table is a value: With returns a new one, which shares all unchanged shards with the
// old. Changing a Table and comparing two therefore cost little, however large they are.
type Table struct{ shards [shardCount]*shard }

func (t *Table) shard(i uint64) map[netip.Prefix][]Intent {
	if t.shards[i] == nil {
		return nil
	}
	return t.shards[i].intents
}

// Get returns the intents for a prefix, which must not be changed.
func (t *Table) Get(prefix netip.Prefix) []Intent { return t.shard(shardOf(prefix))[prefix] }

// With returns a Table that has the changes. An empty list removes its prefix.
func (t Table) With(changes map[netip.Prefix][]Intent) Table {
	changed := t
	for prefix, intents := range changes {
		if slices.Equal(t.Get(prefix), intents) {
			continue
		}
		i := shardOf(prefix)
		if changed.shards[i] == t.shards[i] {
			changed.shards[i] = &shard{map[netip.Prefix][]Intent{}}
			maps.Copy(changed.shard(i), t.shard(i))
		}
		if len(intents) == 0 {
			delete(changed.shard(i), prefix)
		} else {
			changed.shard(i)[prefix] = intents
		}
	}
	return changed
}

// Differences yields each prefix whose intents are not the same in both tables.
func (t *Table) Differences(other *Table) iter.Seq[netip.Prefix] {
	return func(yield func(netip.Prefix) bool) {
		for i := range uint64(shardCount) {
			if t.shards[i] == other.shards[i] {
				continue
			}
			for prefix, intents := range t.shard(i) {
				if !slices.Equal(intents, other.shard(i)[prefix]) && !yield(prefix) {
					return
				}
			}
			for prefix := range other.shard(i) {
				if t.shard(i)[prefix] == nil && !yield(prefix) {
					return
				}
			}
		}
	}
}

// Prefixes yields each prefix that has an intent.
func (t *Table) Prefixes() iter.Seq[netip.Prefix] { return t.Differences(&Table{}) }

// Empty reports whether no prefix has an intent.
func (t *Table) Empty() bool {
	return !slices.ContainsFunc(t.shards[:], func(s *shard) bool { return s != nil && len(s.intents) > 0 })
}
