// Command reasondoc prints the manual's list of reasons.
package main

import (
	"fmt"

	"anyvip.dev/anyvip/internal/reason"
)

const preface = `# Reasons

<!-- Written by "make generate" from the definitions in internal/reason. -->

A reason is one word for why something is as it is. It is the same in status, logs, Events and metrics.
[Troubleshooting](troubleshooting.md) says how to find it. Each reason has a class:

- A **fault** needs attention.
- A **transient** reason is a step on the way, which ends by itself.
- A **normal** reason stands for success, or for a state that the configuration or an administrator asked for.
`

func main() {
	fmt.Print(preface)
	for _, topic := range reason.Topics {
		fmt.Printf("\n## %s\n\n%s\n\n", topic.Title, topic.Intro)
		fmt.Print("| Reason | Class | Meaning | What to do |\n|---|---|---|---|\n")
		for _, r := range topic.Reasons {
			fmt.Printf("| `%s` | %s | %s | %s |\n", r.Name, r.Class, r.Meaning, r.Advice)
		}
	}
}
