version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - misspell
    - nilerr
    - nolintlint
    - unconvert
    - usetesting
  settings:
    misspell:
      ignore-rules: [mosquitto] # the MQTT client
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        privacy:
          files: ["${base-path}/privacy/**"]
          allow: [github.com/hushgram/hushgram/privacy]
          deny:
            - { pkg: github.com/hushgram/hushgram, desc: privacy imports nothing else of ours }
          list-mode: lax
        config:
          files: ["${base-path}/config/**"]
          deny:
            - { pkg: github.com/hushgram/hushgram/streams, desc: &definitions config knows nothing of the pipeline }
            - { pkg: github.com/hushgram/hushgram/internal/bus, desc: *definitions }
        producers:
          # The subscriber's example needs devices to have something to show.
          files: ["!${base-path}/producers/**", "!${base-path}/deploy/**", "!${base-path}/cmd/**", "!${base-path}/internal/system/**", "!${base-path}/internal/simulation/**", "!${base-path}/streams/example_test.go"]
          deny:
            - { pkg: github.com/hushgram/hushgram/producers, desc: &apart "only system, simulation, deploy and cmd join the parties" }
        relay:
          files: ["!${base-path}/internal/relay/**", "!${base-path}/deploy/**", "!${base-path}/cmd/**", "!${base-path}/internal/system/**"]
          deny:
            - { pkg: github.com/hushgram/hushgram/internal/relay, desc: *apart }
        aggregator:
          files: ["!${base-path}/internal/aggregator/**", "!${base-path}/deploy/**", "!${base-path}/cmd/**", "!${base-path}/internal/system/**"]
          deny:
            - { pkg: github.com/hushgram/hushgram/internal/aggregator, desc: *apart }
        system:
          files: ["!${base-path}/deploy/**", "!${base-path}/cmd/**", "!${base-path}/internal/system/**", "!${base-path}/internal/simulation/**", "!$test"]
          deny:
            - { pkg: github.com/hushgram/hushgram/deploy, desc: &above this builds on the parties and not the reverse }
            - { pkg: github.com/hushgram/hushgram/internal/system, desc: *above }
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
