package operator

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/internal/spec"
	"anyvip.dev/anyvip/internal/spec/manifest"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/clitest"
	"anyvip.dev/anyvip/test/lab"
)

// Each row is a place in an object, marked $, and the values that must be
// accepted and refused there. Every refusal must name the field.
var validationCases = []struct {
	kind, spec, field string
	good, bad         []string
}{
	{peer, "localASN: 1, $", "exactly one",
		values(`address: 10.0.0.1 | interface: eth0 | defaultGateway: true | address: "", interface: eth0, defaultGateway: false`),
		values(`port: 179 | defaultGateway: false | address: 10.0.0.1, interface: eth0 | interface: eth0, defaultGateway: true`)},
	{peer, "localASN: 1, address: '$'", "address",
		values(`10.1.0.1 | 127.0.0.1 | 169.254.0.1 | ::1 | 2001:DB8::1 | fe80::1%ens1.100`),
		values(`10.1.0 | 10.1.0.01 | 10.1.0.1/24 | 10.1.0.1:179 |  10.1.0.1 | tor1 | 0.0.0.0 | :: | 224.0.0.5 | 255.255.255.255 | ::ffff:10.1.0.1 | [::1] | ` +
			`fe80::1 | fe80::1% | fe80::1%a%b | fe80::1%sixteen-letters-x | 2001:db8::1%ens1 | 169.254.0.1%ens1`)},
	{peer, "localASN: 1, interface: '$'", "interface", values(`ens1f0 | ens* | eth? | eth[0-3] | bond0.100`), values(`eth[0 | eth 0 | a/b | eth[] | ` + strings.Repeat("e", 65))},
	{peer, "address: 10.0.0.1, $", "localASN", values(`localASN: 1 | localASN: 4200000001 | localASN: 4294967294`),
		values(`port: 179 | localASN: 0 | localASN: -1 | localASN: 23456 | localASN: 4294967295 | localASN: "65001" | localASN: 1.10`)},
	{peer, "address: 10.0.0.1, peerASN: 65534, localASNFrom: $", "localASNFrom", values(`{label: asn} | {annotation: Example.com/ASN} | {label: "", annotation: a}`),
		values(`{} | asn | {label: a, annotation: b} | {label: "a b"} | {label: Example.com/asn} | {annotation: a/b/c}`)},
	{peer, aPeer + "$", "routerID", values(`routerID: 0.0.0.1 | routerID: "" | routerID: 10.0.0.1, routerIDFrom: {label: id}`),
		values(`routerID: 0.0.0.0 | routerID: "::1" | routerID: 1 | routerID: 10.0.0.01 | routerIDFrom: {}`)},
	{peer, aPeer + "passive: true, med: $", "med", values(`0 | 4294967295`), values(`-1 | 4294967296 | low`)},
	{peer, aPeer + "peerASN: $", "peerASN", values(`1 | 4242000042 | null`), values(`0 | 23456 | 4294967296 | AS65001`)},
	{peer, aPeer + "prependASN: $", "prependASN", values(`1 | 4200000000`), values(`0 | 23456 | 4294967295`)},
	{peer, "address: 10.0.0.1, $", "prependASN",
		values(`localASN: 65534 | localASN: 65534, peerASN: 65534, prependASN: 65533`),
		values(`localASN: 65534, peerASN: 65534 | localASN: 1, peerASN: 1, prependASN: 1`)},
	{peer, aPeer + "port: $", "port", values(`1 | 65535`), values(`0 | 65536 | bgp`)},
	{peer, "localASN: 1, multihop: true, $", "multihop", values(`address: 10.9.0.1`),
		values(`interface: eth0 | defaultGateway: true | address: "fe80::1%eth0" | address: 10.9.0.1, acceptDefaultRoute: true`)},
	{peer, aPeer + "sourceSubnet: '$'", "sourceSubnet", values(`10.1.0.0/24 | 10.1.0.7/24 | 0.0.0.0/0 | `), values(`10.1.0.0 | 10.1.0.0/33 | 10.1.0.0/024 | 2001:db8::/64 | ::ffff:10.0.0.0/104`)},
	{peer, "localASN: 1, sourceSubnet: '2001:db8::/64', $", "sourceSubnet", values(`defaultGateway: true | address: "2001:db8::1"`), values(`interface: eth0`)},
	{peer, aPeer + "passwordSecretRef: {$}", "passwordSecretRef", values(`name: a.b-c, key: A_b.c | name: a, key: .key`),
		values(`name: a | key: a | name: A, key: a | name: "", key: a | name: a, key: "" | name: a, key: a/b | name: a, key: . | name: a, key: ..a`)},
	{peer, aPeer + "holdTime: $", "holdTime", values(`3s | 1m30s | 1h | 9000ms | "" | null`), values(`2s | 0 | 9 | "9" | 3500ms | 61m | -9s | 1d | true`)},
	{peer, aPeer + "$", "keepaliveTime", values(`keepaliveTime: 1s | keepaliveTime: 4500ms | holdTime: 1m, keepaliveTime: 30s | holdTime: "", keepaliveTime: 4s`),
		values(`keepaliveTime: 999ms | keepaliveTime: 5s | holdTime: 3s, keepaliveTime: 2s | keepaliveTime: 3`)},
	{peer, aPeer + "gracefulRestartTime: $", "gracefulRestartTime", values(`0 | "0" | 0s | 1h`), values(`5 | 1500ms | 2h | -1s`)},
	{peer, aPeer + "bfd: $", "bfd", values(`{} | {enabled: false} | {interval: 10ms, multiplier: 2} | {interval: 10s, multiplier: 255}`),
		values(`true | {interval: 9ms} | {interval: 11s} | {interval: 150} | {multiplier: 1} | {multiplier: 256} | {enabled: false, multiplier: 0}`)},
	{peer, aPeer + "$", "unknown field", nil, values(`password: x | peerAsn: 1 | bfd: {enable: true}`)},
	{peer, aPeer + "nodeSelector: $", "nodeSelector", goodSelectors, badSelectors},

	{vip, "alwaysHealthy: true, addresses: $", "addresses",
		values(`[10.200.0.1] | [10.200.0.1, "2001:db8::1"] | ` + list(64, "10.200.0.%d")),
		values(`null | [] | 10.200.0.1 | [""] | [10.200.0.1/32] | [10.200.0.01] | [api.example] | [0.0.0.0] | [127.0.0.1] | [169.254.1.1] | [239.1.1.1] | ["fe80::1"] | ` +
			`["2001:db8::1%eth0"] | ["::ffff:10.200.0.1"] | [10.200.0.1, 10.200.0.1] | ["2001:db8::1", "2001:DB8:0::1"] | ` + list(65, "10.200.0.%d"))},
	{vip, "addresses: [10.200.0.1], $", "healthChecks",
		values(`alwaysHealthy: true, healthChecks: [] | alwaysHealthy: false, healthChecks: ` + list(8, "{tcp: {port: %d}}")),
		values(`suspend: true | healthChecks: [] | alwaysHealthy: false | alwaysHealthy: true, healthChecks: [{tcp: {port: 1}}] | healthChecks: ` + list(9, "{tcp: {port: %d}}"))},
	{vip, aCheck("$"), "healthChecks[0]",
		values(`tcp: {port: 65535} | tcp: {port: 1}, interval: 20ms, timeout: 1m, failureThreshold: 1000`),
		values(`interval: 1s | tcp: {} | tcp: {port: 0} | tcp: {port: 65536} | tcp: {port: 1}, http: {url: "http://localhost"} | exec: {command: [id]} | tcp: {port: 1, host: a} | ` +
			`tcp: {port: 1}, interval: 19ms | tcp: {port: 1}, timeout: 61s | tcp: {port: 1}, timeout: 1 | tcp: {port: 1}, failureThreshold: 0 | tcp: {port: 1}, failureThreshold: 1001`)},
	{vip, aCheck("http: {url: '$'}"), "healthChecks",
		values(`https://localhost:6443/readyz?exclude=etcd | http://localhost | http://localhost: | http://localhost?a | http://127.0.0.1:80/@x | http://[::1]:8080/ | http://10.1.0.11/healthz`),
		values(` | localhost:6443 | /readyz | ftp://localhost | HTTP://localhost | http:// | http://LOCALHOST | http://node1/ | http://localhost:0 | http://localhost:65536 | http://localhost:x | ` +
			`http://a:b@localhost | http://localhost/a b | http://localhost/#a | http://localhost/%zz | http://169.254.1.1 | http://0.0.0.0 | http://[::ffff:127.0.0.1] | ` +
			`http://[fe80::1%25eth0] | https://10.200.0.1:6443/readyz | http://localhost/` + strings.Repeat("a", 500))},
	{vip, aCheck("http: {url: 'https://localhost', $}"), "healthChecks[0].http",
		values(`ca: {file: /a} | ca: {file: "", secretRef: {name: a, key: b}}, token: {file: /t} | ca: {file: /a}, clientCert: {file: /c}, clientKey: {file: /k}`),
		values(`ca: {} | ca: {file: a} | ca: {file: /a, secretRef: {name: a, key: b}} | ca: {secretRef: {name: a}} | token: {file: /t} | clientCert: {file: /c}, clientKey: {file: /k} | ` +
			`ca: {file: /a}, clientCert: {file: /c} | ca: {file: /a}, clientKey: {file: /k}`)},
	{vip, aCheck("http: {url: 'http://localhost', $}"), "needs an https URL", values(`serverName: ""`), values(`ca: {file: /a} | serverName: a`)},
	{vip, aCheck("http: {url: 'https://localhost', serverName: '$'}"), "serverName", values(`api.example.com | a`), values(`API | *.example.com | a..b | a:443`)},
	{vip, aVIP + "communities: $", "communities",
		values(`["0:0", "65535:65535", "4294967295:1:2", no-export, no-advertise] | ` + list(32, `"1:%d"`)),
		values(`["65536:1"] | ["1:65536"] | ["4294967296:1:2"] | ["1"] | [100] | ["1:2:3:4"] | ["1:"] | ["-1:2"] | [NO_EXPORT] | ["1:99999999999999999999"] | ` + list(33, `"1:%d"`))},
	{vip, aVIP + "localPreference: $", "localPreference", values(`10 | 4294967295`), values(`9 | 4294967296`)},
	{vip, aVIP + "standby: $", "standby", values(`0 | 4`), values(`-1 | 5 | true`)},
	{vip, aVIP + "weight: $", "weight", values(`1 | 1000`), values(`0 | 1001`)},
	{vip, aVIP + "preferredNodes: $", "preferredNodes", values(`[] | [a, b.example, c]`), values(`[a, a] | [A] | [""] | [a, b, c, d]`)},
	{vip, aVIP + "drainTime: $", "drainTime", values(`0 | 1.5s | 10m`), values(`5 | 11m | -1s`)},
	{vip, aVIP + "nodeSelector: $", "nodeSelector", goodSelectors, badSelectors},
	{vip, aVIP + "peerSelector: $", "peerSelector", goodSelectors, badSelectors},
	{vip, "$", "exactly one",
		values(`services: {} | services: {includeExcludedNodes: true} | podCIDRs: true | serviceCIDRs: true, podCIDRs: false, addresses: [] | podCIDRs: true, healthChecks: [{tcp: {port: 1}}]`),
		values(`podCIDRs: false | services: {}, podCIDRs: true | podCIDRs: true, serviceCIDRs: true | services: {}, addresses: [10.200.0.1], alwaysHealthy: true`)},
	{vip, "services: {pools: $}", "pools", values(`[a, b.c] | []`), values(`[A] | [""] | ` + list(65, "p%d"))},
	{vip, "services: {aggregate: true$}", "aggregate", values(`, pools: [a]`), values(` | , pools: [] | , pools: [a], selector: {}`)},
	{vip, aCheck("grpc: {$}"), "grpc",
		values(`port: 1 | port: 1, service: a.b/c, headers: [{name: a, value: b}] | port: 1, tls: true, serverName: a, ca: {file: /a}, clientCert: {file: /a}, clientKey: {file: /a}`),
		values(`service: a | port: 65536 | port: 1, service: "a\n" | port: 1, ca: {file: /a} | port: 1, serverName: a | port: 1, tls: true, clientCert: {file: /a}, clientKey: {file: /a}`)},
	{vip, aCheck("http: {url: 'http://localhost', headers: $}"), "headers",
		values(`[{name: Host, value: a.example}, {name: x-a, value: "b: c"}] | []`),
		values(`[{name: a}] | [{name: "a b", value: c}] | [{name: a, value: "b\r\nc: d"}] | [{name: a, value: "b\n"}] | [{name: Content-Length, value: "1"}] | ` + list(17, "{name: a%d, value: b}"))},
	{vip, aVIP + "powerVS: {apiKeySecretRef: {name: a, key: b}, workspaceCRN: '" + crn("$") + "'}", "workspaceCRN",
		values(`dal10 | us-south | eu-de-1`),
		values(` | dal | DAL10 | dal10.example.com/ | example.com# | a@dal10 | metadata | satloc_dal_clp3 | dal10:443`)},
	{vip, aVIP + "powerVS: {$}", "powerVS", values(aWorkspace + ` | ` + aWorkspace + `, privateEndpoints: true`),
		values(` | workspaceCRN: '` + crn("dal10") + `' | apiKeySecretRef: {name: a, key: b} | ` + aWorkspace + `, url: "https://example.com" | ` +
			`apiKeySecretRef: {name: a, key: b}, workspaceCRN: "` + crn("dal10") + `\n" | apiKeySecretRef: {name: a}, workspaceCRN: '` + crn("dal10") + `'`)},
	{vip, "powerVS: {" + aWorkspace + "}, $", "powerVS", values(`addresses: [10.200.0.1, 10.200.0.2], alwaysHealthy: true`),
		values(`addresses: [10.200.0.1, "2001:db8::1"], alwaysHealthy: true | services: {} | podCIDRs: true, addresses: []`)},
	{vip, "services: {selector: $}", "selector", goodSelectors, badSelectors},

	{pool, "cidrs: $", "cidrs",
		values(`[10.200.1.0/24, "2001:db8::/64"] | [10.200.1.7/32] | [10.0.0.0/8] | [10.200.1.9-10.200.2.1, "2001:db8::1 - 2001:db8::9"] | [10.0.0.1-10.0.0.1] | ` + list(64, "10.200.%d.0/24")),
		values(`null | [] | [10.200.1.7] | [10.200.1.7/24] | [10.200.1.1-9] | [10.200.2.1-10.200.1.9] | [10.0.0.1-11.0.0.1] | ["10.0.0.1-2001:db8::1"] | [127.0.0.1-127.0.0.2] | ` +
			`[0.0.0.0/0] | [8.0.0.0/7] | [127.0.0.0/8] | [224.0.0.0/24] | ["fe80::/64"] | ` +
			`["::ffff:10.0.0.0/120"] | [10.200.1.0/24, 10.200.1.0/25] | [10.200.1.0/24, 10.200.1.0/24] | ` + list(65, "10.200.%d.0/24"))},
	{pool, "cidrs: [10.200.1.0/24], shareAcrossNamespaces: true, assignEdgeAddresses: true, priority: $", "priority", values(`1 | 1000000`), values(`0 | 1000001`)},
	{pool, "cidrs: [10.200.1.0/24], serviceSelector: $", "serviceSelector", goodSelectors, badSelectors},
	{pool, "cidrs: [10.200.1.0/24], autoAssign: false, namespaceSelector: $", "namespaceSelector", goodSelectors, badSelectors},
}

const (
	peer, aPeer = "BGPPeer", "address: 10.0.0.1, localASN: 1, "
	vip, aVIP   = "VIPAdvertisement", "addresses: [10.200.0.1], alwaysHealthy: true, "
	pool        = "AddressPool"
)

var (
	aWorkspace = "apiKeySecretRef: {name: a, key: b}, workspaceCRN: '" + crn("dal10") + "'"

	goodSelectors = values(`{} | {matchLabels: {node-role.kubernetes.io/control-plane: ""}} | ` +
		`{matchExpressions: [{key: a, operator: NotIn, values: [b]}, {key: c, operator: Exists, values: []}]}`)
	badSelectors = values(`{rack: a} | {matchLabels: {rack: 1}} | {matchLabels: {"a b": c}} | {matchLabels: {a: "b c"}} | {matchExpressions: [{key: a, operator: In}]} | ` +
		`{matchExpressions: [{key: a, operator: Exists, values: [b]}]} | {matchExpressions: [{key: a, operator: Equals, values: [b]}]} | ` +
		`{matchExpressions: [{key: a/b/c, operator: Exists}]} | {matchExpressions: [{key: a, operator: In, values: ["*"]}]}`)
)

func crn(zone string) string {
	return "crn:v1:bluemix:public:power-iaas:" + zone + ":a/0123456789abcdef0123456789abcdef:11111111-2222-3333-4444-555555555555::"
}

func aCheck(fields string) string { return "addresses: [10.200.0.1], healthChecks: [{" + fields + "}]" }

func values(s string) []string { return strings.Split(s, " | ") }

func list(n int, format string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i+1)
	}
	return "[" + strings.Join(items, ", ") + "]"
}

// object writes a manifest whose spec has the given fields, in flow style.
func object(kind, name, spec string) string {
	return fmt.Sprintf("---\napiVersion: anyvip.dev/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", kind, name, spec)
}

// dryRun returns the object as the API would store it.
func dryRun(t *testing.T, s *apiserver.Server, doc string) ([]byte, error) {
	t.Helper()
	obj := &unstructured.Unstructured{}
	lab.Must(t, yaml.Unmarshal([]byte(doc), obj))
	if err := s.Client.Create(t.Context(), obj, client.DryRunAll, client.FieldValidation("Strict")); err != nil {
		return nil, err
	}
	return json.Marshal(obj)
}

func TestAPIAndValidateAgree(t *testing.T) {
	t.Parallel()
	s := apiserver.Start(t, apiserver.Options{})
	apiserver.Eventually(t, "the selector policy is in force", func() error {
		_, err := dryRun(t, s, object(peer, "x", aPeer+"nodeSelector: {matchLabels: {a: '*'}}"))
		return lab.Expect(err != nil, "a bad selector is accepted")
	})
	config := func(doc []byte) spec.Config {
		objects, err := manifest.Parse("case", bytes.NewReader(doc))
		lab.Must(t, err)
		return objects.Config
	}
	for _, c := range validationCases {
		for i, value := range append(c.good, c.bad...) {
			spec := strings.Replace(c.spec, "$", value, 1)
			doc := object(c.kind, "x", spec)
			stored, apiErr := dryRun(t, s, doc)
			_, cliErr := clitest.Run(doc, "validate", "-")
			for who, err := range map[string]error{"the API": apiErr, "validate": cliErr} {
				switch good := i < len(c.good); {
				case good && err != nil:
					t.Errorf("%s refuses {%s}: %v", who, spec, err)
				case !good && err == nil:
					t.Errorf("%s accepts {%s}", who, spec)
				case !good && !strings.Contains(err.Error(), c.field):
					t.Errorf("%s refuses {%s} without naming %s: %v", who, spec, c.field, err)
				}
			}
			if apiErr != nil || cliErr != nil {
				continue
			}
			if fromFile, fromAPI := config([]byte(doc)), config(stored); !reflect.DeepEqual(fromFile, fromAPI) {
				t.Errorf("the defaults of {%s} differ:\nfile %+v\nAPI  %+v", spec, fromFile, fromAPI)
			}
		}
	}
}
