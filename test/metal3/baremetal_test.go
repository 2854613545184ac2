package metal3

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/metal3/hostset"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
)

const (
	ready = v1alpha1.ConditionReady
	pool  = v1alpha1.PoolLabel
)

func TestBareMetal(t *testing.T) {
	t.Parallel()
	b := startBareMetal(t)
	startWebhook(t, b.Server)

	// These two stop the manager, so they have the cluster to themselves.
	t.Run("crashes and rivals", func(t *testing.T) { testCrashesAndRivals(t, b) })
	testKillInMidDownload(t, b)

	for name, test := range map[string]func(*testing.T, site){
		"life": testLifeOfASet, "failures": testFailedHosts, "retries": testMetal3GivesUp,
		"refusals": testRefusals, "agent": testAgent, "manual": testManual,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t, b.Server, name))
		})
	}
}

// testKillInMidDownload leaves the manager running.
func testKillInMidDownload(t *testing.T, b *bareMetal) {
	s := newSite(t, b.Server, "kill")
	content := bytes.Repeat([]byte("disk"), 1<<20)
	asked := make(chan string, 100)
	s.addImageFrom("big", v1alpha1.OSLinux, content, func(w http.ResponseWriter, r *http.Request) {
		asked <- r.Header.Get("Range")
		if r.Header.Get("Range") != "" {
			serve(w, r, content)
			return
		}
		w.Header().Set("Content-Length", fmt.Sprint(len(content)))
		_, _ = w.Write(content[:len(content)/2])
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	manager := b.run(t)
	eventually(t, "half of the image is on the volume", func() error {
		info, err := os.Stat(filepath.Join(b.options.StoreDir, "partial", fmt.Sprintf("sha256-%x", sha256.Sum256(content))))
		if err != nil {
			return err
		}
		return lab.Expect(info.Size() == int64(len(content)/2), "it has %d bytes", info.Size())
	})
	s.addImageFrom("same", v1alpha1.OSLinux, content, func(http.ResponseWriter, *http.Request) { t.Error("an image was fetched twice") })
	s.waitImage("same", "Downloading")
	wantNothingOfTheBody(t, s.waitImage("big", "Downloading"))

	manager.Stop(syscall.SIGKILL)
	b.Admin.MustKubectl("", "-n", v1alpha1.DefaultNamespace, "delete", "lease", "anyvip-baremetal")
	s.do("delete osimage same")
	b.run(t)
	got, err := download(s.waitImage("big", "Stored").Status.URL)
	if err != nil || !bytes.Equal(got, content) {
		t.Errorf("the store serves %d bytes: %v", len(got), err)
	}
	if first, second := <-asked, <-asked; first != "" || second != "bytes=2097152-" || len(asked) > 0 {
		t.Errorf("the source was asked for %q, %q and %d more", first, second, len(asked))
	}
}

// wantNothingOfTheBody checks that the status of an image that is not verified has no size or checksum in it.
func wantNothingOfTheBody(t *testing.T, image v1alpha1.OSImage) {
	t.Helper()
	status := image.Status
	if status.StoredBytes != 0 || status.TotalBytes != 0 || strings.ContainsAny(status.Conditions[0].Message, "0123456789") {
		t.Errorf("the status of %s tells of the body: %+v", image.Name, status)
	}
}

func hostsOf(set v1alpha1.HostSet) string {
	var out []string
	for _, h := range set.Status.Hosts {
		out = append(out, strings.TrimSpace(fmt.Sprintf("%s %s %s%s", h.Name, h.Phase, strings.Join(h.Addresses, " "), h.Error)))
	}
	return strings.Join(out, "; ")
}

func wantHosts(t *testing.T, set v1alpha1.HostSet, want string) {
	t.Helper()
	if got := hostsOf(set); got != want {
		t.Errorf("got hosts %q\nwant %q", got, want)
	}
}

func testLifeOfASet(t *testing.T, s site) {
	sim := simulate(t, s.server.Client, s.namespace)
	s.addHost("a0", "r1")
	for _, name := range []string{"a1", "a2", "a3", "b1"} {
		s.addHost(name, map[byte]string{'a': "r1", 'b': "r2"}[name[0]], pool)
	}
	s.patchHost("b1", `{"spec":{"disablePowerOff":true,"online":true}}`)
	s.waitHosts("available")
	spec := []string{"image: rhel", "userDataSecretRef: {name: boot, key: data}", `networks: [{name: data, interfaces: ["ens1*"], bond: 802.3ad, ranges: [
      {subnet: 10.1.0.0/24, from: 10.1.0.10, to: 10.1.0.20, gateway: 10.1.0.1, hostSelector: {matchLabels: {switch.anyvip.dev/r1-a: ""}}},
      {subnet: 10.2.0.0/24, from: 10.2.0.10, to: 10.2.0.20, gateway: 10.2.0.1, hostSelector: {matchLabels: {switch.anyvip.dev/r2-a: ""}}}]}]`}
	s.apply("HostSet", "web", append(spec, "replicas: 2")...)
	s.waitSet("web", ready, "ImageNotReady: this namespace has no OSImage rhel")
	s.addImage("rhel", v1alpha1.OSLinux, "first image")
	s.waitSet("web", ready, "is the ClusterRole anyvip-baremetal-hosts bound in namespace life?")
	s.grant()
	s.do("create secret generic boot --from-literal data=#cloud-config")
	wantHosts(t, s.waitSet("web", ready, "Provisioned: 2 of 2"), "a1 Provisioned 10.1.0.10; b1 Provisioned 10.2.0.10")
	if d := sim.drive("b1"); d["userData"] != "#cloud-config" || !strings.Contains(d["networkData"], `"ip_address":"10.2.0.10"`) || d["metaData"] != `{"hostname":"b1"}` {
		t.Errorf("b1 booted with %v", d)
	}

	// No edit reaches a host that is there, and the store keeps its image.
	first := s.waitImage("rhel", "Stored").Status.URL
	s.addImage("spare", v1alpha1.OSLinux, "an image that no host uses")
	spare := s.waitImage("spare", "Stored").Status.URL
	s.addImage("rhel", v1alpha1.OSLinux, "second image")
	second := s.waitImage("rhel", "Stored").Status.URL
	s.do("delete osimage spare")
	s.apply("HostSet", "web", "replicas: 2", "image: rhel", "minimum: {cpus: 1000}", "hostSelector: {matchLabels: {a: b}}")
	s.waitSet("web", ready, "Provisioned: 2 of 2")
	s.apply("HostSet", "web", append(spec, "replicas: 2")...)
	s.do("scale hostset web --replicas 5")
	s.waitSet("web", ready, "NotEnoughHosts: needs 1 more hosts; others in this namespace: no label anyvip.dev/pool (1)")
	s.do("scale hostset web --replicas 4")
	s.waitSet("web", ready, "Provisioned: 4 of 4")
	for _, h := range s.hosts()[1:] {
		want := second
		if h.Name[1] == '1' {
			want = first
		}
		if h.Status.Provisioning.Image.URL != want {
			t.Errorf("%s runs %s, want %s", h.Name, h.Status.Provisioning.Image.URL, want)
		}
	}
	gone := func(url string) {
		eventually(t, "an unused image is removed", func() error {
			_, err := download(url)
			return lab.Expect(err != nil && strings.Contains(err.Error(), "404"), "got %v", err)
		})
	}
	gone(spare)
	_, err := download(first)
	lab.Must(t, err)
	sim.wantCounts(4, 0)

	// A host stays claimed, with its address, for as long as its wipe takes.
	s.do("label bmh a3 " + holdLabel + "=")
	s.do("scale hostset web --replicas 3")
	wantHosts(t, s.waitSet("web", ready, "waiting for Metal3 to wipe 1 hosts"),
		"a1 Provisioned 10.1.0.10; a2 Provisioned 10.1.0.11; a3 Releasing 10.1.0.12; b1 Provisioned 10.2.0.10")
	s.do("label bmh a3 " + holdLabel + "-")
	s.waitSet("web", ready, "Provisioned: 3 of 3")
	s.do("delete hostset web")
	s.patchHost("b1", `{"spec":{"disablePowerOff":false,"online":false}}`)
	s.wantClean()
	sim.wantCounts(4, 4)
	gone(first)
}

func testFailedHosts(t *testing.T, s site) {
	sim := simulate(t, s.server.Client, s.namespace)
	s.grant()
	for _, name := range []string{"h1", "h2", "h3"} {
		s.addHost(name, "r1", pool, brokenLabel)
	}
	s.addHost("h4", "r1", pool)
	s.waitHosts("available")
	s.addImage("fcos", v1alpha1.OSCoreOS, "coreos")
	s.apply("HostSet", "db", "replicas: 1", "image: fcos", "maxReplacements: 1")
	eventually(t, "the limit is reached", func() error {
		got := hostsOf(s.waitSet("db", ready, "ReplacementLimit"))
		return lab.Expect(got == "h1 Failed no suitable disk; h2 Failed no suitable disk", "got %s", got)
	})
	sim.wantCounts(2, 0)

	s.apply("HostSet", "db", "replicas: 1", "image: fcos")
	wantHosts(t, s.waitSet("db", ready, "Provisioned: 1 of 1"), "h1 Failed no suitable disk; h2 Failed no suitable disk; h3 Failed no suitable disk; h4 Provisioned")
	s.waitEvent("HostFailed", "host h1 failed to provision: no suitable disk")
	if d := sim.drive("h4"); !strings.Contains(d["userData"], `"ignition"`) {
		t.Errorf("h4 booted with %v", d)
	}
	s.do("delete hostset db")
	s.wantClean()
}

func testMetal3GivesUp(t *testing.T, s site) {
	simulate(t, s.server.Client, s.namespace)
	s.grant()
	s.addHost("h1", "r1", pool, brokenLabel, hurryLabel)
	s.addHost("h2", "r1", pool)
	s.waitHosts("available")
	s.addImage("linux", v1alpha1.OSLinux, "an image for the retries")
	const failed = "h1 Failed provisioning failed 5 times, retry limit (5) reached"
	waitHosts := func(state, want string) {
		t.Helper()
		eventually(t, "the hosts are "+want, func() error {
			got := hostsOf(s.waitSet("db", ready, state))
			return lab.Expect(got == want, "got %s", got)
		})
	}

	t.Log("With no replacement allowed, the host stays in the set until Metal3 gives up.")
	s.apply("HostSet", "db", "replicas: 1", "image: linux", "maxReplacements: 0")
	waitHosts("ReplacementLimit", failed)

	t.Log("With one allowed, another host takes its place.")
	s.apply("HostSet", "db", "replicas: 1", "image: linux", "maxReplacements: 1")
	waitHosts("Provisioned: 1 of 1", failed+"; h2 Provisioned")
	if h1 := s.hosts()[0]; h1.Status.ErrorType == "" || consumer(&h1) != "" {
		t.Fatalf("h1 should be free, with Metal3's error still on it: %+v", h1)
	}

	t.Log("Repaired, the host is used again. Its old error is no failure, however long Metal3 takes to clear it.")
	s.do("label bmh h1 " + brokenLabel + "- " + holdLabel + "=")
	s.do("annotate bmh h1 " + v1alpha1.FailedAnnotation + "-")
	s.do("scale hostset db --replicas 2")
	waitHosts("Provisioning", "h1 Provisioning; h2 Provisioned")
	s.do("label bmh h1 " + holdLabel + "-")
	waitHosts("Provisioned: 2 of 2", "h1 Provisioned; h2 Provisioned")
	s.do("delete hostset db")
	s.wantClean()
}

func (s site) waitEvent(reason, text string) {
	s.t.Helper()
	eventually(s.t, "there is an Event "+reason, func() error {
		out, err := s.kubectl("", "get", "events", "--field-selector", "reason="+reason)
		return lab.Expect(err == nil && strings.Contains(out, text), "got %s", out)
	})
}

// testManual provisions a host with the manual's HostSet.
func testManual(t *testing.T, s site) {
	page, err := os.ReadFile(filepath.Join(lab.Root(t), "docs", "baremetal.md"))
	lab.Must(t, err)
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(strings.ReplaceAll(string(page), ", namespace: metal3", ""), -1)
	// Its OSImage is only checked, since its URL leads off this machine.
	_, err = s.kubectl(examples[0][1], "create", "--dry-run=server", "-f", "-")
	lab.Must(t, err)
	s.addImage("rhel9", v1alpha1.OSLinux, "rhel9")
	simulate(t, s.server.Client, s.namespace)
	s.grant()
	s.addHost("h1", "r1")
	s.patchHost("h1", `{"metadata":{"labels":{"anyvip.dev/pool":"spare","switch.anyvip.dev/leaf2a":""}}}`)
	s.do("create secret generic dns-boot --from-literal userData=#cloud-config")
	// BGPPeers are the whole cluster's, so this one and that of testAgent name the same Secret.
	s.do("create secret generic bgp --from-literal md5=x")
	peer := lab.Manifest("BGPPeer", "manual", "address: 10.2.0.1", "localASN: 65102", "passwordSecretRef: {name: bgp, key: md5}")
	_, err = s.kubectl(examples[1][1]+"---\n"+peer, "create", "-f", "-")
	lab.Must(t, err)
	s.do("scale hostset dns --replicas 1")
	wantHosts(t, s.waitSet("dns", ready, "Provisioned: 1 of 1"), "h1 Provisioned 10.2.0.100")
}

func testRefusals(t *testing.T, s site) {
	sum := "checksum: '" + strings.Repeat("0", 64) + "'"
	for want, manifest := range map[string]string{
		"spec.replicas: Required": lab.Manifest("HostSet", "x", "image: a"),
		"or equal to 4094":        lab.Manifest("HostSet", "x", "image: a", "replicas: 1", "networks: [{name: a, interfaces: [b], vlan: 5000}]"),
		"SHA-256 or SHA-512":      lab.Manifest("OSImage", "x", "os: Linux", "format: raw", "url: http://localhost/a", "checksum: d41d8cd98f00b204e9800998ecf8427e"),
		"must begin with http":    lab.Manifest("OSImage", "x", "os: Linux", "format: raw", "url: file:///a", sum),
		"needs an oci:// url":     lab.Manifest("OSImage", "x", "os: Linux", "format: raw", "url: http://localhost/a", "pullSecret: a", sum),
	} {
		if _, err := s.kubectl(manifest, "apply", "-f", "-"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	sim := simulate(t, s.server.Client, s.namespace)
	s.addHost("h1", "r1", pool)
	s.addImageFrom("wrong", v1alpha1.OSLinux, []byte("right"), func(w http.ResponseWriter, r *http.Request) { serve(w, r, []byte("wrong")) })
	s.addImageFrom("missing", v1alpha1.OSLinux, []byte("missing"), http.NotFound)
	s.addImage("packed", v1alpha1.OSLinux, "\x1f\x8b\x08 and so on")
	s.addImage("windows", v1alpha1.OSWindows, "windows")
	for name, want := range map[string]string{"wrong": "ChecksumMismatch", "missing": "DownloadFailed: the source answered 404", "packed": "WrongFormat"} {
		if url := s.waitImage(name, want).Status.URL; url != "" {
			t.Errorf("%s is offered at %s", name, url)
		}
	}
	wantNothingOfTheBody(t, s.waitImage("wrong", "ChecksumMismatch"))
	s.apply("HostSet", "a", "replicas: 1", "image: wrong")
	s.waitSet("a", ready, "ImageNotReady")
	s.apply("HostSet", "b", "replicas: 0", "image: windows", "networks: [{name: lan, interfaces: [ens1f0], vlan: 5}]")
	s.waitSet("b", hostset.ConditionCanProvision, "InvalidObject: network lan: vlan needs a bond on Windows")
	s.apply("HostSet", "c", "replicas: 1", "image: windows")
	s.waitSet("c", ready, "RequestFailed: host h1: is the ClusterRole anyvip-baremetal-hosts bound")
	sim.wantCounts(0, 0)

	for _, account := range []apiserver.Identity{s.server.Manager(), s.server.ServiceAccount(v1alpha1.DefaultNamespace, "anyvip-baremetal")} {
		for _, right := range []string{"patch baremetalhosts", "get secrets"} {
			if out, _ := account.Kubectl("", slices.Concat([]string{"-n", s.namespace, "auth", "can-i"}, strings.Fields(right))...); !strings.HasPrefix(out, "no") {
				t.Errorf("%s in a namespace that nobody opened: %s", right, out)
			}
		}
	}
}
