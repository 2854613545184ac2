package spec

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Limits on a whole configuration, far above real use. Each node reports on every
// advertisement and static address, and that report must fit in one object of the API.
const (
	MaxPeers          = 10_000
	MaxAdvertisements = 2_000
	MaxAddresses      = 2_000
	MaxPools          = 1_000
)

// Tally counts objects against those limits. Each method counts its object, or returns an error if that would pass a limit.
type Tally struct{ peers, advertisements, addresses, pools int }

// Peer counts a BGPPeer.
func (t *Tally) Peer() field.ErrorList { return count(&t.peers, 1, MaxPeers, "BGPPeers") }

// Pool counts an AddressPool.
func (t *Tally) Pool() field.ErrorList { return count(&t.pools, 1, MaxPools, "AddressPools") }

// Advertisement counts a VIPAdvertisement and its addresses.
func (t *Tally) Advertisement(a Advertisement) field.ErrorList {
	if errs := count(&t.advertisements, 1, MaxAdvertisements, "VIPAdvertisements"); errs != nil {
		return errs
	}
	return count(&t.addresses, len(a.Addresses), MaxAddresses, "static addresses")
}

func count(sum *int, n, limit int, what string) field.ErrorList {
	if *sum+n > limit {
		return field.ErrorList{field.Forbidden(specPath, fmt.Sprintf("with it there are more %s than the limit of %d", what, limit))}
	}
	*sum += n
	return nil
}
