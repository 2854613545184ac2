package decide

import (
	"time"

	"anyvip.dev/anyvip/internal/agent/decide/vip"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// ironic passes while the bootstrap machine is still provisioning hosts, which
// reach it on the API VIP. The installer stops it to let the VIP go.
var ironic = spec.Check{Port: 6385, Interval: 250 * time.Millisecond, Timeout: 2 * time.Second, FailureThreshold: 8}

// bootstrapHealth overrules the API's checks for as long as the machine has other work on the VIP.
func (d *Decider) bootstrapHealth(api CheckResult, provisioning vip.Health) CheckResult {
	if api.Health == vip.Passing {
		d.memory.BootstrapReady = true
	}
	switch {
	case api.Health == vip.Passing, !d.memory.BootstrapReady, provisioning == vip.Passing:
		return CheckResult{}
	case provisioning == vip.Pending:
		api.Health = vip.Pending
	case api.Health == vip.Refused:
		api.Why = reason.Because(reason.BootstrapDone, "this machine's API was ready and has stopped")
	}
	return api
}
