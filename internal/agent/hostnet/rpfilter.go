package hostnet

// SetReversePathFilter sets rp_filter on one of anyvip's own links.
func SetReversePathFilter(link int, mode uint32) error {
	const id = 8 // IPV4_DEVCONF_RP_FILTER in linux/ip.h.
	return setIPv4Setting(link, id, mode)
}
