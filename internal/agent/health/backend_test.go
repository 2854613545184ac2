package health

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestVIPsOnOnePortTakeTurnsUntilOneFails(t *testing.T) {
	for vips, most := range map[int]int64{1: 2, 2000: 60} {
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			b := newBackend()
			var probes atomic.Int64
			for range vips {
				go func() {
					for b.rest(ctx); ctx.Err() == nil; b.rest(ctx) {
						probes.Add(1)
					}
				}()
			}
			time.Sleep(1000*time.Second + time.Millisecond)
			if rate := probes.Swap(0) / 1000; rate > most || rate < most/2 {
				t.Errorf("%d VIPs take %d probes a second", vips, rate)
			}
			for range 3 {
				b.raiseAlarm()
				synctest.Wait()
			}
			if got := probes.Load(); vips > fabricCrowd && got != int64(vips) {
				t.Errorf("three alarms led to %d probes of %d VIPs", got, vips)
			}
		})
	}
}
