package source

import (
	"fmt"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// keepUsed is the rule for a Secret or key that has gone while something still refers to it: its last value stays.
func keepUsed(now, last []secretVersion, refs []v1alpha1.SecretKeyRef) (kept []secretVersion, problems []v1alpha1.Problem) {
	secrets, before := objects{secrets: now}.config().Secrets, objects{secrets: last}.config().Secrets
	for _, ref := range refs {
		_, gone := secrets.Get(ref)
		if _, err := before.Get(ref); gone == nil || err != nil {
			continue
		}
		secrets.Set(ref, before[ref.Name][ref.Key])
		if len(problems) < maxRefusals {
			problems = append(problems, v1alpha1.Problem{Reason: reason.SecretDeleted, Message: fmt.Sprintf("%v, so its last value stays in use", gone)})
		}
	}
	return secretVersions(secrets), problems
}

// usedSecrets keeps only the siblings' Secrets and the keys that are referred to, so that no others reach the disk.
func usedSecrets(all []secretVersion, refs []v1alpha1.SecretKeyRef) []secretVersion {
	used := spec.Secrets{}
	for _, secret := range all {
		if secret.name == v1alpha1.SiblingSecret || secret.name == v1alpha1.SiblingAddressSecret {
			used[secret.name] = secret.parsed
		}
		for _, ref := range refs {
			if ref.Name == secret.name {
				used.Set(ref, secret.parsed[ref.Key])
			}
		}
	}
	return secretVersions(used)
}

// admitSecrets brings the Secrets of the files and of the API into force, for the objects that refer to refs.
func (s *Source) admitSecrets(refs []v1alpha1.SecretKeyRef) {
	s.fileSecrets, s.secretProblems = keepUsed(s.files.secrets, s.fileSecrets, refs)
	if s.snapshot == nil {
		return
	}
	var latest []secretVersion
	for _, secret := range s.snapshot.Secrets {
		latest = append(latest, secretVersion{name: secret.Name, parsed: secret.Data})
	}
	last := s.api.secrets
	if s.snapshot.Uninstalled {
		last = nil
	}
	// The manager replaces a deleted key. Until it has, the last one stays in force.
	latest = admit(usedSecrets(latest, refs), last, func(name string) bool { return name == v1alpha1.SiblingSecret })
	kept, problems := keepUsed(latest, last, refs)
	s.api.secrets, s.secretProblems = kept, append(s.secretProblems, problems...)
}
