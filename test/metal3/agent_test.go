package metal3

import (
	"encoding/base64"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"regexp"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/lab"
)

// testAgent runs a real agent with the config and arguments that a host boots with.
func testAgent(t *testing.T, s site) {
	fabric := lab.NewFabric(t, lab.Options{Password: "s3cret"})
	sim := simulate(t, s.server.Client, s.namespace)
	s.grant()
	s.addHost("h1", "r1", pool)
	s.addImage("rhel", v1alpha1.OSLinux, "linux")
	_, err := s.kubectl(fabric.Peers("passwordSecretRef: {name: bgp, key: md5}", `nodeSelector: {matchLabels: {switch.anyvip.dev/r1-b: ""}}`), "apply", "-f", "-")
	lab.Must(t, err)
	s.apply("HostSet", "dns", "replicas: 1", "image: rhel",
		"agent: {vipAdvertisements: [{name: web, spec: {addresses: ["+lab.VIP+"], healthChecks: [{tcp: {port: 80}}]}}]}")
	s.waitSet("dns", ready, `InvalidObject: agent: secrets "bgp" not found`)
	s.do("create secret generic bgp --from-literal md5=s3cret")
	s.waitSet("dns", ready, "Provisioned: 1 of 1")

	files := filesOfUserData(t, sim.drive("h1")["userData"])
	labels := regexp.MustCompile(`--node-labels=\S+`).FindString(files["/etc/systemd/system/anyvip-agent.service"])
	node := fabric.Racks[0].AddNode("h1")
	node.Serve(80)
	node.StartAgent(files["/etc/anyvip/anyvip.yaml"], labels)
	fabric.Client.WaitAnswers("http://"+lab.VIP, "h1")
}

func filesOfUserData(t *testing.T, userData string) map[string]string {
	message, err := mail.ReadMessage(strings.NewReader(userData))
	lab.Must(t, err)
	_, params, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	lab.Must(t, err)
	part, err := multipart.NewReader(message.Body, params["boundary"]).NextPart()
	lab.Must(t, err)
	script, err := io.ReadAll(base64.NewDecoder(base64.StdEncoding, part))
	lab.Must(t, err)
	files := map[string]string{}
	for _, m := range regexp.MustCompile(`echo (\S+) \| base64 -d .* '(.*)'`).FindAllStringSubmatch(string(script), -1) {
		content, err := base64.StdEncoding.DecodeString(m[1])
		lab.Must(t, err)
		files[m[2]] = string(content)
	}
	return files
}
