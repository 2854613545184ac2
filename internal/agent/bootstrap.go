package agent

import (
	"time"

	"anyvip.dev/anyvip/internal/agent/health"
	"anyvip.dev/anyvip/internal/agent/vip"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// ironic passes while the bootstrap machine is still provisioning hosts, which
// reach it on the API VIP. The installer stops it to let the VIP go.
var ironic = spec.Check{Port: 6385, Interval: 250 * time.Millisecond, Timeout: 2 * time.Second, FailureThreshold: 8}

// bootstrapVerdict overrules the API's checks for as long as the machine has other work on the VIP.
func (e *engine) bootstrapVerdict(api health.Result) health.Result {
	if api.Health == vip.Passing && !e.local.BootstrapReady {
		e.local.BootstrapReady = true
		e.save(localFile, e.local)
	}
	provisioning := e.monitor.Result(ironic).Health
	switch {
	case api.Health == vip.Passing, !e.local.BootstrapReady, provisioning == vip.Passing:
		return health.Result{}
	case provisioning == vip.Pending:
		api.Health = vip.Pending
	case api.Health == vip.Refused:
		api.Reason, api.Message = reason.BootstrapDone, "this machine's API was ready and has stopped"
	}
	return api
}
