// Package config carries the operator's manifests into the CLI.
package config

import "embed"

// Files holds the default kustomization and the folders that it names.
//
//go:embed default crd rbac manager
var Files embed.FS
