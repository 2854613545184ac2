package controllers

import (
	"errors"
	"fmt"
	"path"
	"strings"

	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"sigs.k8s.io/yaml"
)

// agentPod is what an administrator can set of the agents' pods.
type agentPod struct {
	// NodeSelector adds to the default, which selects Linux.
	NodeSelector map[string]string                    `json:"nodeSelector"`
	Affinity     *corev1ac.AffinityApplyConfiguration `json:"affinity"`
	// Tolerations, if not nil, replace the default, which tolerates every taint.
	Tolerations       []corev1ac.TolerationApplyConfiguration          `json:"tolerations"`
	Resources         *corev1ac.ResourceRequirementsApplyConfiguration `json:"resources"`
	PriorityClassName string                                           `json:"priorityClassName"`
	// ConfigDir, if set, is the host's folder that the agents see as /etc/anyvip. The kubelet cannot create that in a read-only /etc.
	ConfigDir string `json:"configDir"`
	// HTTPSProxy, if set, is the proxy through which the agents reach IBM's API.
	HTTPSProxy string `json:"httpsProxy"`
}

func parseAgentPod(text string) (agentPod, error) {
	var pod agentPod
	err := yaml.UnmarshalStrict([]byte(text), &pod)
	if err == nil && pod.Affinity != nil && pod.Affinity.PodAntiAffinity != nil {
		err = errors.New("podAntiAffinity could keep a new agent from starting beside the one that it takes over from")
	}
	if err == nil && pod.ConfigDir != "" && !path.IsAbs(pod.ConfigDir) {
		err = errors.New("configDir must be an absolute path")
	}
	if err != nil {
		return pod, fmt.Errorf("AGENT_POD, or --agent-pod, takes YAML with nodeSelector, affinity, tolerations, resources, priorityClassName, configDir and httpsProxy: %w", err)
	}
	return pod, nil
}

func (p agentPod) applyTo(spec *corev1ac.PodSpecApplyConfiguration) {
	spec.WithNodeSelector(p.NodeSelector).WithAffinity(p.Affinity)
	if p.Tolerations != nil {
		spec.Tolerations = p.Tolerations
	}
	if p.Resources != nil {
		spec.Containers[0].Resources = p.Resources
	}
	for _, volume := range spec.Volumes {
		if *volume.Name == "config" && p.ConfigDir != "" {
			volume.HostPath.WithPath(p.ConfigDir)
		}
	}
	if p.HTTPSProxy != "" {
		// The kubelet expands $(NAME) in a value, and takes $$ for a plain $.
		spec.Containers[0].WithEnv(
			corev1ac.EnvVar().WithName("HTTPS_PROXY").WithValue(strings.ReplaceAll(p.HTTPSProxy, "$", "$$")),
			corev1ac.EnvVar().WithName("NO_PROXY").WithValue("$(KUBERNETES_SERVICE_HOST)"))
	}
	if p.PriorityClassName != "" {
		spec.WithPriorityClassName(p.PriorityClassName)
	}
}
