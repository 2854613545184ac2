package controllers

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/util/intstr"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	"sigs.k8s.io/yaml"
)

func TestAgentOptions(t *testing.T) {
	for surge, valid := range map[string]bool{"1": true, "200": true, "100%": true, "0": false, "0%": false, "-1": false, "101%": false, "ten": false, "": false} {
		if err := (AgentOptions{Image: "x", MaxSurge: intstr.Parse(surge)}).Validate(); (err == nil) != valid {
			t.Errorf("surge %q: %v", surge, err)
		}
	}
	for pod, valid := range map[string]bool{
		"{}": true, "tolerations: []": true, "configDir: /var/lib/x": true, "configDir: x": false, "resources: {limits: {memory: 1Gi}}": true,
		"toleration: []": false, "resources: {limits: {memory: lots}}": false, "affinity: {podAntiAffinity: {}}": false,
	} {
		if err := (AgentOptions{Image: "x", MaxSurge: intstr.FromInt32(1), Pod: pod}).Validate(); (err == nil) != valid {
			t.Errorf("pod %q: %v", pod, err)
		}
	}
	if (AgentOptions{MaxSurge: intstr.FromInt32(1)}).Validate() == nil {
		t.Error("there is no image, and no error")
	}
}

func TestConfigDirTakesTheDaemonSetOutOfEtc(t *testing.T) {
	var ds appsv1ac.DaemonSetApplyConfiguration
	if err := yaml.UnmarshalStrict(daemonSetYAML, &ds); err != nil {
		t.Fatal(err)
	}
	agentPod{ConfigDir: "/var/lib/x"}.applyTo(ds.Spec.Template.Spec)
	var paths []string
	for _, volume := range ds.Spec.Template.Spec.Volumes {
		if volume.HostPath != nil {
			paths = append(paths, *volume.HostPath.Path)
		}
	}
	if want := []string{"/var/lib/x", "/var/lib/anyvip"}; !slices.Equal(paths, want) {
		t.Errorf("the host's paths are %v, want %v", paths, want)
	}
}

func TestProxyIsNotUsedForTheClustersOwnAPI(t *testing.T) {
	var ds appsv1ac.DaemonSetApplyConfiguration
	if err := yaml.UnmarshalStrict(daemonSetYAML, &ds); err != nil {
		t.Fatal(err)
	}
	agentPod{HTTPSProxy: "http://me:$(x)@proxy:3128"}.applyTo(ds.Spec.Template.Spec)
	env := ds.Spec.Template.Spec.Containers[0].Env
	var added []string
	for _, v := range env[len(env)-2:] {
		added = append(added, *v.Name+"="+*v.Value)
	}
	if want := []string{"HTTPS_PROXY=http://me:$$(x)@proxy:3128", "NO_PROXY=$(KUBERNETES_SERVICE_HOST)"}; !slices.Equal(added, want) {
		t.Errorf("the variables are %v, want %v", added, want)
	}
}
