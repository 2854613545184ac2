package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/hostfiles"
	"anyvip.dev/anyvip/internal/spec/manifest"
	"anyvip.dev/anyvip/internal/version"
)

// addHostConfigFlag adds --config, and returns a function that loads it.
func addHostConfigFlag(cmd *cobra.Command) func() (*hostfiles.Config, error) {
	paths := cmd.Flags().StringArray("config", nil, "an anyvip config `FILE` or folder; may be repeated")
	cobra.CheckErr(cmd.MarkFlagRequired("config"))
	return func() (*hostfiles.Config, error) { return loadHostConfig(*paths) }
}

func loadHostConfig(paths []string) (*hostfiles.Config, error) {
	objects, err := manifest.Load(paths...)
	if err != nil {
		return nil, err
	}
	return hostfiles.NewConfig(objects)
}

// hostFlags are the flags of the commands that render files for one kind of host.
type hostFlags struct {
	load            func() (*hostfiles.Config, error)
	dir, role, name string
	labels          map[string]string
	// mayBeIdle lets resolve accept a host that announces nothing.
	mayBeIdle bool
}

func addHostFlags(cmd *cobra.Command, defaultRole string) *hostFlags {
	f := &hostFlags{load: addHostConfigFlag(cmd)}
	cmd.Flags().StringVar(&f.role, "role", defaultRole, "what the host will be: control-plane or worker")
	cmd.Flags().StringVar(&f.name, "node-name", "", "the name that its Node will have (default: found on the host)")
	cmd.Flags().StringToStringVar(&f.labels, "node-labels", nil, "further labels that its Node will have, for the config's selectors")
	return f
}

func (f *hostFlags) addDirFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.dir, "dir", "", "write the files below this folder: / on the host itself")
}

func (f *hostFlags) host() (hostfiles.Host, error) {
	role, ok := map[string]string{"control-plane": v1alpha1.ControlPlaneLabel, "worker": v1alpha1.WorkerLabel}[f.role]
	if !ok {
		return hostfiles.Host{}, errors.New("--role must be control-plane or worker")
	}
	return hostfiles.Host{Name: f.name, Labels: labels.Merge(labels.Set{role: ""}, f.labels)}, nil
}

// resolve loads the config, and refuses a host for which it holds nothing.
func (f *hostFlags) resolve() (*hostfiles.Config, hostfiles.Host, error) {
	host, err := f.host()
	if err != nil {
		return nil, host, err
	}
	config, err := f.load()
	if err == nil && !f.mayBeIdle && len(config.Announced(host)) == 0 {
		err = fmt.Errorf("no VIPAdvertisement selects a node with the labels %s: check --role and --node-labels", host.Labels)
	}
	return config, host, err
}

func (f *hostFlags) write(cmd *cobra.Command, files []hostfiles.File, announced []string, next string) error {
	if f.dir == "" {
		return errors.New("say where to write with --dir, which is / on the host itself")
	}
	if err := hostfiles.Write(f.dir, files...); err != nil {
		return err
	}
	for _, file := range files {
		fmt.Fprintln(cmd.OutOrStdout(), "Wrote", filepath.Join(f.dir, file.Path))
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Once healthy, the host announces: %s\nNext, on the host: %s\n", strings.Join(announced, ", "), next)
	return nil
}

func newRenderKubeadm() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kubeadm",
		Short: "Write a static pod that runs the agent, for kubeadm or Cluster API",
		Example: `  anyvip render kubeadm --config anyvip.yaml --image registry.example.com/anyvip:v1 --dir /
  anyvip render kubeadm --config anyvip.yaml --image registry.example.com/anyvip:v1 --cluster-api`,
		Args: cobra.NoArgs,
	}
	f := addHostFlags(cmd, "control-plane")
	f.addDirFlag(cmd)
	image := cmd.Flags().String("image", "localhost/anyvip:"+version.Version, "anyvip's image")
	clusterAPI := cmd.Flags().Bool("cluster-api", false, "print the files as the \"files\" of a kubeadmConfigSpec")
	cmd.MarkFlagsMutuallyExclusive("cluster-api", "dir")
	cmd.MarkFlagsMutuallyExclusive("cluster-api", "node-name")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, host, err := f.resolve()
		if err != nil {
			return err
		}
		if !*clusterAPI {
			files, err := config.Kubeadm(host, *image)
			if err != nil {
				return err
			}
			return f.write(cmd, files, config.Announced(host), "kubeadm init --control-plane-endpoint VIP, or kubeadm join")
		}
		files, err := config.ClusterAPI(host, *image)
		if err != nil {
			return err
		}
		text, err := yaml.Marshal(map[string]any{"files": files})
		if err == nil {
			_, err = cmd.OutOrStdout().Write(text)
		}
		return err
	}
	return cmd
}

func newRenderSystemd() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "systemd",
		Short:   "Write a systemd unit that runs the agent, for k3s, RKE2 or any Linux host",
		Example: "  anyvip render systemd --config anyvip.yaml --role control-plane --dir /",
		Args:    cobra.NoArgs,
	}
	// There is no default role: an RKE2 worker passes the API's checks through its local proxy.
	f := addHostFlags(cmd, "")
	f.addDirFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, host, err := f.resolve()
		if err != nil {
			return err
		}
		files, err := config.Systemd(host)
		if err != nil {
			return err
		}
		return f.write(cmd, files, config.Announced(host),
			"put the agent at "+hostfiles.AgentPath+", then: systemctl daemon-reload && systemctl enable --now "+hostfiles.UnitName)
	}
	return cmd
}
