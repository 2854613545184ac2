package cli

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/hostfiles"
	"anyvip.dev/anyvip/internal/spec"
	"anyvip.dev/anyvip/internal/spec/manifest"
)

func newAddKey() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add-key CONFIG",
		Short: "Add the siblings' key to a config that has none",
		Long: `Add the Secret anyvip-siblings, with a new random key, to a config file or folder. Give the
result to every node: those that serve one VIP then keep each other's connections open.
The file becomes readable by its owner alone. A config that has a key is left as it is.`,
		Example: `  anyvip add-key anyvip.yaml
  anyvip add-key /etc/anyvip --sibling 10.1.0.11 --sibling 10.2.0.11`,
		Args: cobra.ExactArgs(1),
	}
	siblings := cmd.Flags().StringSlice("sibling", nil, "`ADDRESS` of a node, for nodes in different racks that may start at the same moment")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		addresses, err := spec.ParseAddressList(strings.Join(*siblings, " "))
		if err != nil {
			return fmt.Errorf("--sibling: %w", err)
		}
		objects, err := manifest.Load(args[0])
		if err != nil {
			return err
		}
		if objects.Config.Secrets[v1alpha1.SiblingSecret] != nil {
			fmt.Fprintf(cmd.OutOrStdout(), "%s has a key already\n", args[0])
			return nil
		}
		file, err := appendDocument(args[0], hostfiles.SiblingSecret(addresses))
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "added a key to %s: give that file to every node\n", file)
		}
		return err
	}
	return cmd
}

// appendDocument adds a YAML document to a file, or to siblings.yaml in a folder, and returns that file.
func appendDocument(path, document string) (string, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, "siblings.yaml")
	}
	content, err := os.ReadFile(path)
	if err != nil && !os.IsNotExist(err) {
		return "", err
	}
	if len(content) > 0 && !bytes.HasSuffix(content, []byte("\n")) {
		document = "\n" + document
	}
	if bytes.Contains(content, []byte("\r\n")) {
		document = strings.ReplaceAll(document, "\n", "\r\n")
	}
	content = append(content, document...)
	objects, err := manifest.Parse(path, bytes.NewReader(content))
	if err != nil || objects.Config.Secrets[v1alpha1.SiblingSecret] == nil || strings.EqualFold(filepath.Ext(path), ".json") {
		return "", fmt.Errorf("only YAML in UTF-8 can be added to: give the folder that %s is in, and the key gets a file of its own", path)
	}
	if err := os.Chmod(path, 0o600); err != nil && !os.IsNotExist(err) {
		return "", err
	}
	return path, renameio.WriteFile(path, content, 0o600)
}
