// Package reason defines each reason that anyvip gives for a state, together with its
// class, its meaning and what to do about it. Status, logs, Events, metrics, the CLI
// and the manual all take their words from here.
package reason

import (
	"fmt"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// Why is a reason with a message about the case at hand. The zero value means that all is well.
type Why struct {
	Reason  v1alpha1.Reason `json:"reason"`
	Message string          `json:"message"`
}

// Because formats the message of a Why.
func Because(name v1alpha1.Reason, format string, args ...any) Why {
	return Why{name, fmt.Sprintf(format, args...)}
}

// OK reports whether there is no reason.
func (w Why) OK() bool { return w.Reason == "" }

// Class says whether a reason needs a person's attention.
type Class string

const (
	// Fault needs attention. It is logged as a warning, and gives a warning Event.
	Fault Class = "fault"
	// Transient is a normal step on the way up, after which the real state will be known.
	Transient Class = "transient"
	// Normal is success, or a state that the configuration or an administrator asked for.
	Normal Class = "normal"
)

// Definition describes one reason.
type Definition struct {
	Name  v1alpha1.Reason
	Class Class
	// Meaning is for the manual, and may use Markdown.
	Meaning string
	// Advice says what to do, in plain text, which anyvip why prints. It is empty if the reason stands for success.
	Advice string
}

// Topic is a group of reasons, which the manual shows as one table.
type Topic struct {
	Title string
	// Intro says in Markdown what the reasons have in common.
	Intro   string
	Reasons []Definition
}

// Topics has every reason, in the manual's order.
var Topics = []*Topic{
	healthChecks, vips, sessions, siblings, owners, powerVS, preflight, nodeProblems, cluster,
	allocation, pools, serviceRoutes, cabling, images, hostSets,
}

var definitions = map[v1alpha1.Reason]Definition{"": {Class: Normal}}

func (t *Topic) define(name v1alpha1.Reason, class Class, meaning, advice string) v1alpha1.Reason {
	definitions[name] = Definition{name, class, meaning, advice}
	t.Reasons = append(t.Reasons, definitions[name])
	return name
}

// Lookup returns the definition of a reason. One that only a newer agent knows counts as a fault.
func Lookup(name v1alpha1.Reason) Definition {
	if definition, ok := definitions[name]; ok {
		return definition
	}
	return Definition{Name: name, Class: Fault}
}

// IsFault reports whether a reason needs attention.
func IsFault(name v1alpha1.Reason) bool { return Lookup(name).Class == Fault }
