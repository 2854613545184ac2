package controllers

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/intstr"
)

func TestAgentOptions(t *testing.T) {
	for surge, valid := range map[string]bool{"1": true, "200": true, "100%": true, "0": false, "0%": false, "-1": false, "101%": false, "ten": false, "": false} {
		if err := (AgentOptions{Image: "x", MaxSurge: intstr.Parse(surge)}).Validate(); (err == nil) != valid {
			t.Errorf("surge %q: %v", surge, err)
		}
	}
	for pod, valid := range map[string]bool{
		"{}": true, "tolerations: []": true, "resources: {limits: {memory: 1Gi}}": true,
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
