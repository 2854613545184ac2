package reason

// NoRoomAt is the fault of a route that a peer's prefix limit leaves out.
func NoRoomAt(peer string) Why {
	return Because(PrefixLimit, "the prefix limit of BGPPeer %s leaves no room for the route", peer)
}
