package apiserver

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"

	"anyvip.dev/anyvip/test/lab"
)

const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Metadata, userGroups: ["system:serviceaccounts"]}
`

// Request is a call that a service account made.
type Request struct {
	Verb           string
	User           struct{ Username string }
	ObjectRef      struct{ Resource, Subresource, Namespace, Name string }
	ResponseStatus struct{ Code int }
}

// IsWrite reports whether the call was meant to change something.
func (r Request) IsWrite() bool { return r.Verb != "get" && r.Verb != "list" && r.Verb != "watch" }

// Requests returns all that service accounts have asked so far, from the server's audit log.
func (s *Server) Requests() []Request {
	s.t.Helper()
	log, err := os.ReadFile(filepath.Join(s.dir, "audit.json"))
	lab.Must(s.t, err)
	var requests []Request
	// The last line may be half written.
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		var r Request
		lab.Must(s.t, json.Unmarshal(line, &r))
		requests = append(requests, r)
	}
	return requests
}
