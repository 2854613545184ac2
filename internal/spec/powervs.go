package spec

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// PowerVS is a workspace of IBM Power Virtual Server, and the way to its API. It is comparable.
type PowerVS struct {
	CRN string
	// Region is the workspace's zone without its number, such as dal or eu-de. It is one DNS label.
	Region           string
	APIKey           v1alpha1.SecretKeyRef
	PrivateEndpoints bool
}

// APIHost is the host that serves the workspace's API.
func (w PowerVS) APIHost() string { return w.host(w.Region + ".power-iaas") }

// IAMHost is the host that gives a token in return for the API key.
func (w PowerVS) IAMHost() string { return w.host("iam") }

func (w PowerVS) host(service string) string {
	if w.PrivateEndpoints {
		service = "private." + service
	}
	return service + ".cloud.ibm.com"
}

// workspaceCRN captures the zone, which is a data centre (dal10), a region (us-south) or a
// region's zone (eu-de-1). It is strict because a part of the zone goes into a host name.
var workspaceCRN = regexp.MustCompile(`^crn:v1:bluemix:public:power-iaas:([a-z]{3}[0-9]{2}|[a-z]{2}-[a-z]{2,10}(-[0-9])?):a/[0-9a-f]{32}:[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}::$`)

func (p *parser) powerVS(path *field.Path, s *v1alpha1.VIPAdvertisementSpec) *PowerVS {
	isIPv6 := func(address string) bool { return strings.Contains(address, ":") }
	if len(s.Addresses) == 0 || slices.ContainsFunc(s.Addresses, isIPv6) {
		p.forbidden(path, "needs addresses, and all of them must be IPv4")
	}
	w := &PowerVS{CRN: s.PowerVS.WorkspaceCRN, APIKey: s.PowerVS.APIKeySecretRef, PrivateEndpoints: s.PowerVS.PrivateEndpoints}
	p.secretRef(path.Child("apiKeySecretRef"), &w.APIKey)
	match := workspaceCRN.FindStringSubmatch(w.CRN)
	if match == nil {
		// The value is not quoted, since it may be the API key in the wrong place.
		p.invalid(path.Child("workspaceCRN"), field.OmitValueType{},
			"must be a workspace's CRN: crn:v1:bluemix:public:power-iaas:ZONE:a/ACCOUNT:WORKSPACE::, with a zone such as dal10 or eu-de-1")
		return w
	}
	w.Region = strings.TrimRight(match[1], "-0123456789")
	return w
}
