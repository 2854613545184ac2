package spec

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"anyvip.dev/anyvip/api/v1alpha1"
)

var specPath = field.NewPath("spec")

// parser collects every error in an object, so that one run shows them all.
type parser struct{ errs field.ErrorList }

func (p *parser) invalid(path *field.Path, value any, format string, args ...any) {
	p.errs = append(p.errs, field.Invalid(path, value, fmt.Sprintf(format, args...)))
}

func (p *parser) required(path *field.Path, detail string) {
	p.errs = append(p.errs, field.Required(path, detail))
}

func (p *parser) forbidden(path *field.Path, detail string) {
	p.errs = append(p.errs, field.Forbidden(path, detail))
}

// atMost returns the items that are within limit.
func atMost[T any](p *parser, path *field.Path, items []T, limit int) []T {
	if len(items) > limit {
		p.errs = append(p.errs, field.TooMany(path, len(items), limit))
		return items[:limit]
	}
	return items
}

// exactlyOne checks a choice among the fields that names lists.
func (p *parser) exactlyOne(path *field.Path, names string, set ...bool) {
	n := 0
	for _, s := range set {
		if s {
			n++
		}
	}
	if n == 0 {
		p.required(path, "set exactly one of "+names)
	} else if n > 1 {
		p.forbidden(path, "set exactly one of "+names)
	}
}

func (p *parser) meta(m *metav1.ObjectMeta) {
	path := field.NewPath("metadata")
	p.name(path.Child("name"), m.Name)
	p.errs = append(p.errs, metavalidation.ValidateLabels(m.Labels, path.Child("labels"))...)
	p.errs = append(p.errs, apivalidation.ValidateAnnotations(m.Annotations, path.Child("annotations"))...)
}

func (p *parser) name(path *field.Path, name string) {
	if name == "" {
		p.required(path, "")
	} else if len(validation.IsDNS1123Subdomain(name)) > 0 {
		p.invalid(path, name, "must be up to 253 lower-case letters, digits, '-' and '.', and begin and end with a letter or digit")
	}
}

// number returns *v, or fallback if v is nil.
func number[T int32 | int64](p *parser, path *field.Path, v *T, fallback, lo, hi T) T {
	if v == nil {
		return fallback
	}
	if *v < lo || *v > hi {
		p.invalid(path, *v, "must be from %d to %d", lo, hi)
	}
	return *v
}

func (p *parser) duration(path *field.Path, v v1alpha1.Duration, fallback, lo, hi time.Duration) time.Duration {
	if v == "" {
		return fallback
	}
	d, err := time.ParseDuration(string(v))
	if err != nil {
		p.invalid(path, string(v), "must be a duration with a unit, such as 250ms or 9s")
		return fallback
	}
	if d < lo || d > hi {
		p.invalid(path, string(v), "must be from %v to %v", lo, hi)
		return fallback
	}
	return d
}

// seconds is a duration that BGP carries as a count of seconds.
func (p *parser) seconds(path *field.Path, v v1alpha1.Duration, fallback, lo time.Duration) time.Duration {
	d := p.duration(path, v, fallback, lo, time.Hour)
	if d%time.Second != 0 {
		p.invalid(path, string(v), "must be whole seconds")
	}
	return d
}

// address parses an IP address, with its zone if it has one.
func (p *parser) address(path *field.Path, s string) (netip.Addr, bool) {
	a, err := netip.ParseAddr(s)
	switch {
	case strings.Contains(s, "/"):
		p.invalid(path, s, "must be one address, with no prefix length")
	case err != nil:
		p.invalid(path, s, "must be an IPv4 or IPv6 address, with no port, spaces or leading zeros")
	case a.Is4In6():
		p.invalid(path, s, "is IPv4-mapped: write %v", a.Unmap())
	default:
		return a, true
	}
	return netip.Addr{}, false
}

// selector treats a missing selector as one that matches everything.
func (p *parser) selector(path *field.Path, s *metav1.LabelSelector) labels.Selector {
	if s == nil {
		return labels.Everything()
	}
	errs := metavalidation.ValidateLabelSelector(s, metavalidation.LabelSelectorValidationOptions{}, path)
	p.errs = append(p.errs, errs...)
	sel, err := metav1.LabelSelectorAsSelector(s)
	if err != nil && len(errs) == 0 {
		p.invalid(path, field.OmitValueType{}, "%v", err)
	}
	return sel
}

func (p *parser) secretRef(path *field.Path, ref *v1alpha1.SecretKeyRef) {
	p.name(path.Child("name"), ref.Name)
	if ref.Key == "" {
		p.required(path.Child("key"), "")
	} else if len(validation.IsConfigMapKey(ref.Key)) > 0 {
		p.invalid(path.Child("key"), ref.Key, "must be up to 253 letters, digits, '-', '_' and '.'")
	}
}
