version: "2"

run:
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    depguard:
      rules:
        gobgp:
          files: ["!**/internal/agent/announce/**", "!**/test/**"]
          deny:
            - {pkg: github.com/osrg/gobgp, desc: only the announcers speak BGP and BFD}
        decide:
          files: ["**/internal/agent/decide/**", "!$test"]
          deny:
            - {pkg: os, desc: decisions are pure}
            - {pkg: net$, desc: decisions are pure}
            - {pkg: context, desc: decisions are pure}
            - {pkg: log, desc: decisions are pure}
        netlink:
          files: ["!**/internal/agent/hostnet/**", "!**/test/**"]
          deny:
            - {pkg: github.com/vishvananda/netlink, desc: only internal/agent/hostnet touches the host's network}
    misspell:
      ignore-rules: [neighbour, neighbours]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
