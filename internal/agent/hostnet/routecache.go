package hostnet

import "time"

const (
	// timePerRoute paces the listings, by how many routes each reads. Reading one takes a few microseconds.
	timePerRoute = time.Millisecond
	// maxCredit is how much of a quiet time counts towards later listings.
	maxCredit = 30 * time.Second
	// maxListingDelay bounds how old the routes of a very large table get.
	maxListingDelay = 2 * time.Minute
)

// routeCache keeps a host with a large table from listing it at each event. A small table is listed every time.
type routeCache struct {
	routeListing
	// stale is true if a listing has been put off until nextListing.
	stale       bool
	nextListing time.Time
}

func (c *routeCache) refresh(now time.Time, urgent bool, list func() (routeListing, error)) error {
	c.stale = true
	if !urgent && now.Before(c.nextListing) {
		return nil
	}
	listing, err := list()
	if err != nil {
		return err
	}
	owed := max(c.nextListing.Sub(now), -maxCredit) + time.Duration(listing.read)*timePerRoute
	*c = routeCache{routeListing: listing, nextListing: now.Add(min(owed, maxListingDelay))}
	return nil
}
