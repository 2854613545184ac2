package hostfiles

import (
	"fmt"
	"net/netip"
	"strings"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/spec"
)

// SiblingSecret returns a commented YAML document of the Secret anyvip-siblings, with a new key.
func SiblingSecret(addresses []netip.Addr) string {
	document := fmt.Sprintf(`---
# With this key, the nodes that serve one VIP trust each other, and keep each
# other's connections open. Every node needs the same one. Keep it secret.
apiVersion: v1
kind: Secret
metadata:
  name: %s
  namespace: %s
stringData:
  %s: %q
`, v1alpha1.SiblingSecret, v1alpha1.DefaultNamespace, v1alpha1.SiblingKey, spec.NewSiblingKey())
	if len(addresses) > 0 {
		document += fmt.Sprintf("  # Nodes look for each other here, and at the VIPs.\n  %s: %q\n", v1alpha1.SiblingAddresses, strings.Trim(fmt.Sprint(addresses), "[]"))
	}
	return document
}
