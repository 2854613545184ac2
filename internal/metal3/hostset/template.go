// Package hostset decides which hosts a HostSet claims, provisions and releases.
// All that it needs to remember is on the hosts, and each step is one write to one
// of them, so it can stop anywhere. It makes no API calls.
package hostset

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	bmo "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/metal3/firstboot"
	"anyvip.dev/anyvip/internal/metal3/imagestore"
	"anyvip.dev/anyvip/internal/metal3/inventory"
)

// Template is what a set would give a host now.
type Template struct {
	image        bmo.Image
	architecture string
	selector     labels.Selector
	minimum      v1alpha1.Hardware
	networks     firstboot.Networks
	boot         firstboot.Boot
}

// NewTemplate validates a set against its image, which hosts get at url.
func NewTemplate(spec v1alpha1.HostSetSpec, image v1alpha1.OSImageSpec, url string, peers []v1alpha1.BGPPeer, secret firstboot.SecretReader) (*Template, error) {
	sum, err := imagestore.ParseChecksum(image.Checksum)
	if err != nil {
		return nil, err
	}
	t := &Template{
		image:        bmo.Image{URL: url, Checksum: sum.Hex, ChecksumType: bmo.ChecksumType(sum.Algorithm), DiskFormat: &image.Format},
		architecture: image.Architecture,
		minimum:      spec.Minimum,
	}
	if t.selector, err = firstboot.Selector("hostSelector", spec.HostSelector); err != nil {
		return nil, err
	}
	if t.networks, err = firstboot.ParseNetworks(spec, image.OS); err != nil {
		return nil, err
	}
	var userData []byte
	if spec.UserDataSecretRef != nil {
		if userData, err = secret(*spec.UserDataSecretRef); err != nil {
			return nil, fmt.Errorf("userDataSecretRef: %w", err)
		}
	}
	var agent *firstboot.Agent
	if spec.Agent != nil {
		if agent, err = firstboot.NewAgent(*spec.Agent, peers, secret); err != nil {
			return nil, fmt.Errorf("agent: %w", err)
		}
	}
	t.boot, err = firstboot.NewBoot(image.OS, userData, agent)
	return t, err
}

// checkFree says why no set may take h, or returns nil.
func checkFree(h inventory.Host) error {
	switch {
	case !metav1.HasLabel(h.ObjectMeta, v1alpha1.PoolLabel):
		return errors.New("no label " + v1alpha1.PoolLabel)
	case h.Spec.ConsumerRef != nil || h.Spec.ExternallyProvisioned:
		return errors.New("in use")
	case h.Spec.Image != nil || h.Spec.CustomDeploy != nil || h.Spec.UserData != nil || h.Spec.NetworkData != nil || h.Spec.MetaData != nil:
		return errors.New("an image or boot data of its own")
	case metav1.HasAnnotation(h.ObjectMeta, v1alpha1.FailedAnnotation):
		return errors.New("annotated " + v1alpha1.FailedAnnotation)
	case metav1.HasAnnotation(h.ObjectMeta, "capm3.metal3.io/unhealthy") || metav1.HasAnnotation(h.ObjectMeta, "capi.metal3.io/unhealthy"):
		return errors.New("marked unhealthy")
	case h.Unmanaged():
		return errors.New("paused or detached")
	case (h.Status.ErrorMessage != "" || h.Status.ErrorType != "") && !hasOldError(h):
		return errors.New("in error")
	case !available(h) || h.DeletionTimestamp != nil:
		return errors.New("not available")
	}
	return nil
}

func available(h inventory.Host) bool {
	return h.Status.Provisioning.State == bmo.StateAvailable || h.Status.Provisioning.State == bmo.StateReady
}

// checkSuitable says why the set does not want h, or returns nil.
func (t *Template) checkSuitable(h inventory.Host) error {
	var hw bmo.HardwareDetails
	if h.Hardware != nil {
		hw = *h.Hardware
	}
	var disk bmo.Capacity
	for _, d := range hw.Storage {
		disk = max(disk, d.SizeBytes)
	}
	switch {
	case !t.selector.Matches(h.WithSwitches(h.Labels)):
		return errors.New("not selected")
	case cmp.Or(h.Spec.Architecture, hw.CPU.Arch, "x86_64") != t.architecture:
		return errors.New("not " + t.architecture)
	case hw.CPU.Count < int(t.minimum.CPUs):
		return errors.New("too few CPUs")
	case t.minimum.Memory.CmpInt64(int64(hw.RAMMebibytes)<<20) > 0:
		return errors.New("too little memory")
	case t.minimum.Disk.CmpInt64(int64(disk)) > 0:
		return errors.New("too small a disk")
	}
	return nil
}

func rackOf(set *v1alpha1.HostSet, h inventory.Host) string {
	if set.Spec.RackLabel != "" {
		return h.Labels[set.Spec.RackLabel]
	}
	return strings.Join(h.Switches(), ",")
}
