package services

import (
	"maps"
	"net/netip"
	"time"

	"anyvip.dev/anyvip/internal/agent/hostnet"
)

// saveAfter gathers changes into one write.
const saveAfter = 2 * time.Second

// Memory is what a Worker leaves to its successor. It holds only while the service
// proxy's rules do, so not after a reboot.
type Memory struct {
	Boot string `json:"boot"`
	// Canary, if valid, had a netfilter rule.
	Canary       netip.AddrPort         `json:"canary,omitzero"`
	Services     map[netip.Addr][]offer `json:"services,omitempty"`
	ServiceCIDRs []netip.Prefix         `json:"serviceCIDRs,omitempty"`
}

// IfValid returns m, or an empty Memory of this boot if the proxy's rules are gone.
func (m Memory) IfValid(boot string) Memory {
	valid := m.Boot == boot
	if valid && m.Canary.IsValid() {
		translates, err := hostnet.Translates(m.Canary, false)
		valid = translates || err != nil
	}
	if !valid {
		return Memory{Boot: boot}
	}
	return m
}

// dropUnclaimed forgets what the predecessor announced for advertisements that are gone.
func (w *Worker) dropUnclaimed() {
	if !w.wantsServices() {
		w.memory.Services = nil
	}
	if !w.wantsServiceCIDRs() {
		w.memory.ServiceCIDRs = nil
	}
}

func (w *Worker) remember() {
	m := Memory{Boot: w.memory.Boot, Canary: w.memory.Canary, Services: map[netip.Addr][]offer{}}
	maps.Copy(m.Services, w.memory.Services)
	if w.proxy.Netfilter {
		m.Canary = w.api.canary
	}
	for prefix, offers := range w.table.offers {
		if w.networks[prefix] == nil && offers[0].Stage == Normal {
			m.Services[prefix.Addr()] = offers
		}
	}
	if w.proxyReady() {
		m.ServiceCIDRs = w.serviceCIDRs()
	}
	w.Save(m)
	w.saveAt = time.Time{}
}
